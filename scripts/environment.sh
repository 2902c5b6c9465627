# Sourced by the scripts beside it: makes .venv in the checkout, and installs the project there.
# Usage: install_project TARGET, where TARGET is . or .[extra]
cd "$(dirname "${BASH_SOURCE[0]}")/.."

install_project() {
  [ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
  # uv installs the same packages as pip, in a fraction of the time.
  [ -x .venv/bin/uv ] || .venv/bin/python -m pip install --quiet uv
  .venv/bin/uv pip install --quiet --compile-bytecode --python .venv/bin/python --editable "$1"
}
