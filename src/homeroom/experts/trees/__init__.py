"""Trees, where there are labels: each room's own forest and, without privacy, a shared forest and boosted trees."""
