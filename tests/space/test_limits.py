"""Input past a limit gets one line and exit status 2, within seconds and in little memory."""

import json
import resource
import subprocess
import sys
from pathlib import Path

from tests.helpers import environment

EXPRESSIONS = [
    "[[0]*99999]*99999",
    "3999999**3999999",
    "round(1, -10**9)",
    "10**5000",
    "'%1999999999d' % 1",
    "f'{1:1999999999}'",
    "'x' * 10**10",
    "1 << 10**10",
    "pow(7, 10**9)",
    "[[i] * 99999 for i in range(9999)]",
    "sum([[0] * 1000] * 150, []) * 99999",
    "np.ones((99999, 1)) * np.ones(99999)",
    "np.linspace(0, 1, 10**10)",
    "np.random.rand(10**5, 10**5)",
    "('x' * 99999).join(['y'] * 50000)",
    "math.prod([10**4000] * 500)",
    "np.prod([10**4000] * 500)",
    "np.array(['x' * 99999] + ['y'] * 20000)",
]
DOUBLING = {"v0": [0, 0]} | {f"v{i}": {"eval": f"spec.config.v{i - 1} + spec.config.v{i - 1}"} for i in range(1, 40)}
NESTING = {"v0": [0, 0]} | {f"v{i}": {"eval": f"[spec.config.v{i - 1}, spec.config.v{i - 1}]"} for i in range(1, 40)}
COMPUTED_GRIDS = {name: {"eval": "{'grid_search': list(range(1000))}"} for name in "abc"}
CONFIGS = [*({"a": {"eval": expression}} for expression in EXPRESSIONS), DOUBLING, NESTING, COMPUTED_GRIDS]


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def output_under_the_cap(script):
    command = [sys.executable, "-c", f"from tests.helpers import run_l2l\n{script}"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), preexec_fn=cap)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_all_are_refused(commands):
    """One process runs them all, since loading TensorFlow takes longer than any of them."""
    script = f"import json\nprint(json.dumps([vars(run_l2l(*command)) for command in {commands!r}]))"
    results = output_under_the_cap(script)
    for done in results:
        assert (done["returncode"], done["stderr"].count("\n"), "limit" in done["stderr"]) == (2, 1, True), done
    return [done["stderr"] for done in results]


def test_expressions():
    for number, config in enumerate(CONFIGS):
        Path(f"{number}.json").write_text(json.dumps({"run": "builtins:dict", "config": config}))
    assert_all_are_refused([["sweep", f"{number}.json"] for number in range(len(CONFIGS))])


SIZES = {
    "width": ["--problem={name: digits, options: {width: 1000000000}}"],
    "depth": ["--problem={name: digits, options: {depth: 1000000000}}"],
    "num_dims": ["--problem={name: quadratic, options: {num_dims: 1000000}}"],
    "unroll_length": ["--unroll_length=10000000", "--num_steps=10000000"],
}


def test_sizes():
    messages = assert_all_are_refused([["train", *flags] for flags in SIZES.values()])
    for what_to_lower, message in zip(SIZES, messages, strict=True):
        assert what_to_lower in message
