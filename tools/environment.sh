# Sourced by the scripts beside it: make .venv if need be, install the project with the extras in $1, and activate it.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
source .venv/bin/activate
if [ ! ".venv/installed-$1" -nt setup.cfg ]; then
  python -m pip install --quiet --editable ".[$1]"
  touch ".venv/installed-$1"
fi
unset PYTHONDONTWRITEBYTECODE # the tests start hundreds of processes, each of which would compile the package anew
