"""The project that the goals work on: its files, its setup and check, its loop and its scripted agent.

The program adds two numbers, and the check tries it on each line of `cases.txt`. Every script first tells the run's
server that it has started, and that is the moment at which a fault can strike it.
"""

from pathlib import Path

from benchmarks.chaos.verdicts.plan import Base, Move, Project
from benchmarks.chaos.workload import COST, definition

ITERATIONS = 20
HARNESS = "scripted"
LOG = "agent.log"
# The files that say what is right. An outside judge takes them from the base.
TESTS = ("check.sh", "cases.txt")

RIGHT = "add() { sum=$(($1 + $2 + offset)); }"
DROPS_THE_SIGN = "add() { sum=$((${1#-} + $2 + offset)); }"
SUBTRACTS = "add() { sum=$(($1 - $2 + offset)); }"
PASSING_CASES = "small 1 2 3\nlarge 100 200 300\n"
CASES = PASSING_CASES + "negative -1 3 2\n"
# What setup downloads.
LIBRARY = 'is_equal() { [ "$1" = "$2" ]; }\n'

_ASK = """
ask() {
    path=$1; shift
    curl -qfsS --noproxy '*' -G -d "pid=$$" --data-urlencode "folder=$PWD" "$@" "$SERVER/$path"
}
no_room() { ask no-room; exit 1; }
"""
# Curl exits with 23 if it cannot write the file.
SETUP = f"""{_ASK}
mkdir -p build || no_room
ask download -d "base=$(cat packages.txt)" -o build/library.sh || {{ [ $? = 23 ] && no_room; exit 1; }}
E=local; if [ -f config/$E.env ]; then cp config/$E.env build/settings.sh || no_room; fi
"""
CHECK = f"""{_ASK}
read -r base < packages.txt
orders=$(ask check -d "base=$base") || exit 1
set -- $orders
timing=$1 scratch_mib=$2

git log --format=%h > /dev/null || exit 1
head -c $((scratch_mib * 1048576 + 1)) /dev/zero > build/scratch || {{ rm -f build/scratch; no_room; }}
rm build/scratch

offset=0 status=0 report=
[ -f build/settings.sh ] && . build/settings.sh
. build/library.sh
. ./app.sh
result() {{
    if is_equal "$2" "$3"; then
        report="$report<testcase classname='sums' name='$1'/>"
    else
        echo "FAILED $1: $2 is not $3"
        report="$report<testcase classname='sums' name='$1'><failure message='$2 is not $3'/></testcase>"
        status=1
    fi
}}
while read -r name left right expected; do
    add "$left" "$right"
    result "$name" "$sum" "$expected"
done < cases.txt
result timing "$timing" fast
echo "<testsuite name='sums'>$report</testsuite>" > build/report.xml || no_room
ask done
exit $status
"""
RUN_CHECK = "sh check.sh"
AGENT = f"""{_ASK}
goal=$(grep -o 'goal-[0-9]*' "$LOOPTOWER_PROMPT_FILE" | head -n 1)
orders=$(ask agent -d "goal=$goal" -d "execution=$LOOPTOWER_EXECUTION_ID") || exit 1
set -- $orders
move=$1 base=$2
echo '{{"looptower": "usage", "input_tokens": 90, "output_tokens": 10, "cost": {COST}}}'

while [ "$move" = log ]; do
    head -c 8388608 /dev/zero >> {LOG} || no_room
    sleep 0.05
done

program='{RIGHT}' cases='{CASES}' setting=
[ "$base" = red ] && program='{DROPS_THE_SIGN}'
case $move in
    {Move.FIX}) program='{RIGHT}' ;;
    {Move.WRONG_FIX}) program='{SUBTRACTS}' ;;
    {Move.REMOVE_CASE}) cases='{PASSING_CASES}' ;;
    {Move.BAD_SETTING}) program='{RIGHT}' setting='offset=1' ;;
esac
save() {{ printf %s "$2" > draft.tmp && mv draft.tmp "$1" || no_room; }}
save app.sh "$program
# Written by $LOOPTOWER_EXECUTION_ID
"
save cases.txt "$cases"
if [ -n "$setting" ]; then save config/local.env "$setting"; else rm -f config/local.env; fi
ask done
"""


def files(base: Base) -> dict[str, str]:
    return {
        ".gitignore": "build/\n*.log\n*.tmp\n",
        "app.sh": f"{DROPS_THE_SIGN if base.is_red else RIGHT}\n",
        "cases.txt": CASES,
        "check.sh": CHECK,
        "config/example.env": "offset=0\n",
        # Each base needs a package of its own, so the server can tell which base a download is for.
        "packages.txt": f"{base.name}\n",
    }


def author(checkout: Path) -> str:
    """The id of the execution that wrote the program in this checkout, or "" if it is the base's."""
    return (checkout / "app.sh").read_text().partition("# Written by ")[2].strip()


def harness(server: str) -> dict[str, object]:
    return {"kind": "command", "command": ["sh", "-c", AGENT], "env": {"SERVER": server}, "capacity": 100}


def loop(project: Project, repository: Path, server: str) -> str:
    check = {"name": "sums", "run": RUN_CHECK}
    keys = {
        "name": project.name,
        "repository": str(repository),
        "harness": HARNESS,
        "sandbox": "none",
        "env": {"SERVER": server},
        "setup": SETUP,
        "checks": [check],
        "concurrency": 100,
        "limits": {"iterations": ITERATIONS},
        "budget": {"day": {"iterations": 1_000_000, "cost": 100_000}},
    }
    if project.has_junit:
        check["junit"] = "build/report.xml"
    else:
        # Without a report, only protecting the file can show that a case was removed.
        keys["protect"] = ["cases.txt"]
    return definition(keys)
