#!/usr/bin/env bash
# Runs the tests, setting up .venv first. Arguments go to pytest: `tests/run.sh -m "not jvm"` needs no Java.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scripts/setup.sh test
workers=2
[[ " $* " != *" -m "*cluster* ]] || workers=0 # they share one cluster, and kill its servers
exec .venv/bin/python -m pytest -q -rfEs --numprocesses $workers --dist worksteal "$@"
