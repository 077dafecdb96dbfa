"""Gives a run its prompt, its skills, its MCP servers and the files that it hands back."""

from dataclasses import dataclass, replace

from harnesses.protocol.job import Context, McpServer
from loops import iterations, memory, procedures, secrets, stages, variables
from loops.budgets import Budget
from loops.claim import context, giving, prompt
from loops.errors import Refused
from loops.execute import exchange
from loops.git.workspaces import Workspace
from loops.models import Execution, Iteration
from loops.shell import Shell
from loops.steps import Hold


@dataclass(frozen=True)
class Equipment:
    prompt: str
    env: dict[str, str]
    context: Context


def equip(hold: Hold[Iteration], workspace: Workspace, budget: Budget) -> Equipment:
    iteration, goal, definition = hold.row, hold.row.goal, hold.row.definition
    harness, mirror = iteration.agent.harness, workspace.mirror
    if why := context.why_unfit(definition, harness):
        raise Refused(why)
    if definition.memory:
        iteration.memory = memory.current(goal.loop)
        hold.mine.update(memory=iteration.memory)
    skills, skills_folder = context.read_skills(definition, mirror, goal.base), workspace.folder / "skills"
    given = replace(
        giving.for_iteration(iteration, budget),
        stage=_stage(hold, workspace),
        guides=context.read_guides(goal.loop, definition, mirror, goal.base),
        skills={} if harness.capabilities.skills else {skill.name: skill.description for skill in skills},
    )
    parts = prompt.parts(definition, variables.of(iteration), given)
    sizes = [{"name": part.name, "size": len(part.text), "left_out": part.left_out} for part in parts]
    Execution.objects.filter(pk=iteration.agent.pk, status=Execution.PENDING).update(prompt_parts=sizes)

    env = exchange.lay_out(iteration, workspace)
    if skills:
        context.lay_out(skills, skills_folder)
        env["LOOPTOWER_SKILLS_DIR"] = str(skills_folder)
    servers = [
        McpServer(name, list(server.command), server.env | secrets.fill(server.secrets))
        for name, server in definition.mcp_servers.items()
    ]
    folders = str(exchange.folder_of(workspace)), env.get("LOOPTOWER_SKILLS_DIR", "")
    return Equipment(prompt.join(parts), env, Context(*folders, servers) if given.has_files else Context())


def _stage(hold: Hold[Iteration], workspace: Workspace) -> str:
    """In the agent's own checkout, which gets the procedure's frame. The verdict is made elsewhere."""
    iteration, procedure = hold.row, procedures.of(hold.row.definition)
    if procedure is None:
        return ""
    shell = Shell(iteration.loop_revision, workspace.checkout, workspace.private, iterations.Holder(hold))
    standing = stages.assess(procedure, shell, workspace.mirror, iteration.goal, iteration.goal.working_artifact)
    hold.mine.update(progress=standing.stored())
    return standing.instructions
