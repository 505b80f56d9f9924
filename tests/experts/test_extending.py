import campuses
import numpy as np
import pytest

import homeroom
from homeroom import extend

POSE = campuses.frames(tasks=["pose"])


def test_the_manuals_extensions_train_and_score(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples, found := {})
    run = homeroom.Run("run")
    panel = run.cell("room-0", "air").model.panel
    assert (set(panel.own), set(panel.shared)) == ({"iforest"}, {"centre", "network"})
    assert panel.shared["network"].state.parameters.keys() == {"w1", "b1", "w2"}
    assert found["scored"]["alert"].to_list() == [0, 1]
    assert not any(b"sklearn" in content for content in campuses.contents(run.folder).values())


@pytest.mark.parametrize("training", [{"network": "mlp"}, {"method": "fedprox", "rounds": 8}])
def test_another_network_or_method_learns(examples, tmp_path, training):
    settings = campuses.settings("pose", training=training | {"experts": ["network"]})
    run = homeroom.train(POSE, tmp_path / "run", settings=settings, epsilon=9, generator=np.random.default_rng(0))
    assert homeroom.evaluate(run, campuses.frames(seed=1, tasks=["pose"])).overall["f1"] > 0.8


@pytest.mark.parametrize(
    ("training", "said"),
    [
        ({"method": "fedavgg"}, "no method called 'fedavgg'. Did you mean 'fedavg'"),
        ({"experts": ["mixture"]}, "no expert called 'mixture'. Did you mean 'mixtures'"),
        ({"network": "fedprox"}, "no network called 'fedprox'"),
    ],
)
def test_an_unknown_name_stops_the_run_before_anything_is_spent(examples, tmp_path, training, said):
    with pytest.raises(homeroom.HomeroomError, match=said):
        homeroom.train(POSE, tmp_path / "run", settings=campuses.settings("pose", training=training))
    assert not list(tmp_path.glob("*.jsonl"))


def test_an_installed_package_adds_an_expert_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text(
        "from homeroom.extend import detector\nfrom sklearn.neighbors import LocalOutlierFactor\n"
        "LOF = detector('lof', lambda: LocalOutlierFactor(novelty=True))\n"
    )
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    (tmp_path / "theirs-1.dist-info/entry_points.txt").write_text("[homeroom.extensions]\nlof = theirs:LOF\n")
    campus, run = campuses.write(tmp_path / "campus", rooms=1), tmp_path / "run"
    with monkeypatch.context() as installed:
        installed.setenv("PYTHONPATH", str(tmp_path), prepend=":")
        assert campuses.homeroom_says("train", campus, "--out", run, "--experts", "lof,own").returncode == 0
    with pytest.raises(homeroom.HomeroomError, match=r"no expert called 'lof'.*install the package"):
        homeroom.score(run, campus)
    monkeypatch.syspath_prepend(tmp_path)
    assert homeroom.score(run, campus).frames["room-0"]["air"]["alert"].mean() < 0.05


def test_the_audit_catches_an_expert_whose_rows_depend_on_each_other(examples):
    from homeroom.experiments.audit.findings import audit
    from homeroom.experts import find

    def centred(known, rows):
        z = known.encoder.points(rows.features)
        return {"offsets": z - (z.max(axis=0) if len(z) else 0) / 4, "count": np.ones((len(z), 1))}

    sound = find("centre")
    [release, *_] = sound.sharing.schedule(None)
    flawed = extend.Sharing(
        sound.sharing.state, sound.sharing.start, lambda _: [extend.Release("x", centred, release.update)]
    )
    extend.register("flawed", extend.Expert(sound.judge, sharing=flawed, adapt=sound.adapt))
    frames = campuses.frames(tasks=["air"])
    failures = [audit(frames, settings={"training": {"experts": [name]}}).failures for name in ("centre", "flawed")]
    assert not failures[0] and any("moved `x`" in failure for failure in failures[1])
