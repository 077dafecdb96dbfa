import pytest

from harnesses.adapters import acp_agents


@pytest.mark.parametrize(
    ("given", "model", "added"),
    [
        ("opencode", "gpt-5", "acp"),
        ("/opt/bin/opencode acp", "", ""),
        ("qwen --acp", "", "--approval-mode default"),
        ("qwen --approval-mode=default", "", "--acp"),
        ("npx -y @google/gemini-cli@0.72.0", "flash", "--acp --approval-mode default --model flash"),
        ("my-agent --stdio", "gpt-5", ""),
    ],
)
def test_a_known_agent_gets_the_arguments_that_its_command_lacks(given, model, added):
    assert acp_agents.of(given.split()).command(given.split(), model) == f"{given} {added}".split()
