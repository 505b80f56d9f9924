#!/bin/sh
# Install, upgrade or renew this kit on Debian 12, Ubuntu 24.04 or later:  sudo sh install.sh [--restore FILE] [OPTIONS OF serve]
set -eu
kit=$(cd "$(dirname "$0")" && pwd)
[ "$(id -u)" = 0 ] || { echo "Error: run this as root: sudo sh $0" >&2; exit 1; }
umask 022

# NVIDIA FLARE runs on nothing newer.
python=python3.14
command -v "$python" >/dev/null || { echo "Error: a deployment needs $python. Install it, then run this again." >&2; exit 1; }
missing=
"$python" -c 'import ensurepip' 2>/dev/null || missing="$python-venv"
# A room gets a broker of its own, unless it is told of another.
case " $* " in
    *" --mqtt"*) ;;
    *) [ ! -e "$kit/flare/startup/client.crt" ] || { [ $# = 0 ] && grep -qs -e --mqtt /etc/homeroom/options; } ||
        command -v mosquitto >/dev/null || missing="$missing mosquitto" ;;
esac
if [ -n "$missing" ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi

# Each release has an environment of its own, so the service runs on undisturbed until the new one is whole.
release=/opt/homeroom-$(cat "$kit"/software/* | sha256sum | cut -c1-12)
if [ ! -e "$release/whole" ]; then
    "$python" -m venv --clear "$release"
    "$release/bin/pip" install --quiet --constraint "$kit/software/constraints.txt" \
        "$(echo "$kit"/software/homeroom-*.whl)[deploy]"
    touch "$release/whole"
fi
"$release/bin/python" -P -m homeroom install "$kit" "$@"
for earlier in /opt/homeroom-*/whole; do
    [ "$earlier" = "$release/whole" ] || rm -r "$(dirname "$earlier")"
done
