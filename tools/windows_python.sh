#!/usr/bin/env bash
# Builds a real Windows Python under Wine in DIR, with this project and the Windows wheels of constraints.txt.
#   tools/windows_python.sh DIR     then     DIR/python main.py --config a3c_stock
# Needs root on Debian 12, and micromamba.
set -euo pipefail
mkdir -p "$1"
dir=$(realpath "$1")
project=$(realpath "$(dirname "$0")/..")
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends wine wine64 binutils-mingw-w64-x86-64 iproute2 >/dev/null
[ -d "$dir/windows" ] || micromamba create -q -y -p "$dir/windows" --platform win-64 -c conda-forge python=3.11
# No dependency is followed, since pip would read their markers as Linux's. These have no wheel, or are not needed.
unwanted='^(bottleneck|dm.(control|env|tree)|labmaze|mujoco-studio|opencv|peewee|playwright|ray|shimmy|stable_b)'
grep -viE "$unwanted" "$project/constraints.txt" > "$dir/requirements.txt"
python3 -m pip install -q --upgrade --no-deps --target "$dir/windows/Lib/site-packages" \
  --platform win_amd64 --python-version 3.11 --only-binary=:all: -r "$dir/requirements.txt" colorama pip setuptools

# Wine 8 lacks a NUMA call that torch's OpenMP makes, and complex functions that NumPy wants from the C runtime.
# It runs with no route out, and its console wants pipes.
cat > "$dir/python" <<END
#!/usr/bin/env bash
set -o pipefail
export WINEPREFIX="$dir/prefix" WINEDEBUG=-all WINEPATH="Z:$dir/windows/Library/bin"
export KMP_AFFINITY=disabled WINEDLLOVERRIDES="ucrtbase=n,b;winedbg.exe=d"
unshare -n sh -c 'ip link set lo up && exec wine "\$@"' sh "$dir/windows/python.exe" "\$@" </dev/null 2>&1 | cat
END
chmod +x "$dir/python"

export WINEPREFIX="$dir/prefix" WINEDEBUG=-all
unshare -n sh -c 'wine winecfg -v win10; wineserver -w' </dev/null >/dev/null 2>&1
# Rust extensions such as pydantic's import ProcessPrng, which Wine 8 has only under an older name.
cd "$dir"
printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' > prng.def
x86_64-w64-mingw32-as -o empty.o </dev/null
x86_64-w64-mingw32-ld --shared -e 0 -o prefix/drive_c/windows/system32/bcryptprimitives.dll empty.o prng.def
./python -m pip install -q --no-warn-script-location --no-index --no-deps --no-build-isolation --editable "Z:$project"
./python -c "import sys, torch, a3c_envs; print(sys.platform, torch.__version__)"
