"""Makes flows and tasks of a workspace's workflows and nodes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from itertools import chain

from airflow_maxcompute.migration.exports import node_types
from airflow_maxcompute.migration.exports.workspace import (
    Link,
    Node,
    Topic,
    Trigger,
    Workflow,
    Workspace,
    refusal,
)
from airflow_maxcompute.migration.importing import programs
from airflow_maxcompute.migration.importing.drawn_edges import Outside, bridge_days_off, draw_edges
from airflow_maxcompute.migration.importing.names import FLOW_BYTES, Names, numbered, plain_name
from airflow_maxcompute.migration.importing.parameters import carry_parameters
from airflow_maxcompute.migration.importing.plan import Flow, Plan, Task
from airflow_maxcompute.migration.importing.properties import (
    carry_date_ranges,
    carry_properties,
    inherit_date_ranges,
)
from airflow_maxcompute.migration.importing.schedules import cycle_in, in_words, parse_cron
from airflow_maxcompute.migration.importing.shared_cycles import share_cycles
from airflow_maxcompute.migration.importing.step_tables import carry_step_tables
from airflow_maxcompute.tasks.loading.flows.layout import as_name
from airflow_maxcompute.tasks.model.schedules import Manual

TABLES_FOLDER = "tables"
_OUTSIDE = "UPSTREAM"


def plan_of(workspace: Workspace) -> Plan:
    # Sorted, so that a workspace gives the same files in whichever format and order it comes.
    tasks = [*map(_task, sorted(workspace.nodes, key=lambda node: (node.workflow.name, node.name)))]
    outside, flows = draw_edges(tasks), _flows(tasks)
    main_source = programs.main_source_of(workspace.nodes)
    for task in tasks:
        programs.choose_program(task, main_source)
        programs.hold_branches(task)
        carry_properties(task)
        carry_parameters(task)
    carry_step_tables(tasks)
    _drop_futile_edges(flows, outside)
    inherit_date_ranges(tasks)
    for flow in flows:
        carry_date_ranges(flow)
    bridge_days_off(tasks, outside)
    share_cycles(flows)
    plan = Plan(flows, len(tasks), {}, workspace.left_out)
    _add_tables(plan, workspace)
    for flow in flows:
        _add_outside_steps(flow, outside)
    _fold_starts(plan)
    for flow in flows:
        for task in flow.tasks:
            task.schedule = in_words(task.cron, flow.zone)
    _give_names(plan)
    for task in plan.tasks:
        programs.add_files(task)
    return plan


def _add_tables(plan: Plan, workspace: Workspace) -> None:
    names = Names()
    for table in dict.fromkeys(workspace.tables):
        path = f"{TABLES_FOLDER}/{names.claim(table.name)}{'.sql' if table.is_maxcompute else '.txt'}"
        plan.tables[path] = table.ddl.encode(errors="replace")
        plan.left_out += (
            [] if table.is_maxcompute else [("Another engine's DDL, which is kept as text", path)]
        )


def _task(node: Node) -> Task:
    task, trigger = Task(node, None), node.trigger
    for remark in node.remarks:
        task.note(*remark)
    if trigger.cron is None:
        return task
    try:
        task.cron, has_seconds, years = parse_cron(trigger.cron)
    except ValueError as error:
        raise refusal(f"{node.source}: node {node.name[:200]}", str(error)) from None
    if has_seconds:
        task.note(Topic.CHANGED, "Ticks fall on whole minutes, so these lose the seconds of their cron")
    if years:
        start, end = date(years[0], 1, 1), date(years[1], 12, 31)
        node.trigger = trigger._replace(
            start=max(trigger.start or start, start), end=min(trigger.end or end, end)
        )
    if trigger.delay and (delayed := task.cron.delayed(trigger.delay)):
        task.cron = delayed
        task.note(Topic.CHANGED, "A delay after the workflow's time is added to the schedule")
    elif trigger.delay:
        task.note(Topic.LEFT_OUT, "A delay after the workflow's time", str(trigger.delay))
    return task


def _flows(tasks: Sequence[Task]) -> list[Flow]:
    """A flow has one time zone, so a workflow with several becomes a flow for each."""
    by_workflow: dict[Workflow, list[Task]] = defaultdict(list)
    for task in tasks:
        by_workflow[task.node.workflow].append(task)
    flows = []
    for workflow, members in by_workflow.items():
        counts = Counter(task.node.trigger.zone for task in members if task.cron)
        usual, *others = [zone for zone, _ in counts.most_common()] or [Trigger().zone]
        own = [task for task in members if not task.cron or task.node.trigger.zone == usual]
        flows.append(Flow(workflow.name, usual, own))
        for zone in others:
            apart = [task for task in members if task.cron and task.node.trigger.zone == zone]
            flows.append(Flow(f"{workflow.name} {zone}", zone, apart))
            for task in apart:
                task.note(
                    Topic.CHANGED, "These have another time zone than their workflow, and so another flow"
                )
    return flows


def _drop_futile_edges(flows: Sequence[Flow], outside: Outside) -> None:
    """What runs by hand has no ticks, so it can be ordered only within its own flow."""
    text = "An edge between a manual node and another flow, a schedule or a previous cycle"
    for flow in flows:
        manual = {task for task in flow.tasks if not task.cron}
        for task in flow.tasks:
            parents = [each for each in task.parents if (each.cron if task.cron else each in manual)]
            previous = [each for each in task.previous if each.cron and task.cron]
            gone = [each for each in task.parents if each not in parents]
            for lost in (*gone, *(each for each in task.previous if each not in previous)):
                task.note(Topic.TO_DECIDE if task.cron else Topic.LEFT_OUT, f"{text} is not carried", lost)
            task.parents, task.previous = parents, previous
            for dependency in () if task.cron else outside.pop(task, ()):
                task.note(Topic.LEFT_OUT, f"{text} is not carried", dependency.target)


def _add_outside_steps(flow: Flow, outside: Outside) -> None:
    """Let a step stand for each output that the export lacks, so that its readers do not run ahead of it."""
    steps: dict[object, Task] = {}
    for task in [*flow.tasks]:
        for link, target in outside.get(task, ()):
            if (key := (target.lower(), task.cron)) not in steps:
                comment = f"Stands for {target}, which is not in the export"
                node = Node(f"wait_{target}", task.node.source, task.node.workflow, _OUTSIDE)
                node.trigger = Trigger(end=flow.end)
                steps[key] = Task(node, task.cron, keys={"step": _OUTSIDE, "comment": comment})
                text = (
                    "These steps stand for outputs that are not in the export. Bind each to a sensor, make "
                    "it a virtual file with a `wait_until`, or give it `dry_run = true` to wait for nothing"
                )
                steps[key].note(Topic.TO_DECIDE, text, target)
            (task.parents if link is Link.NORMAL else task.previous).append(steps[key])
    flow.tasks[:0] = steps.values()


def _fold_starts(plan: Plan) -> None:
    """Drop each virtual node that only starts one cycle of its flow, as that cycle's root does."""
    children, awaited = defaultdict(list), {each for task in plan.tasks for each in task.previous}
    for task in plan.tasks:
        for parent in task.parents:
            children[parent].append(task)
    for flow in plan.flows:
        members, bare = set(flow.tasks), {"virtual"}
        for task in [each for each in flow.tasks if each.node.kind == node_types.VIRTUAL]:
            is_bare = task.keys.keys() == bare and not (task.parents or task.previous or task in awaited)
            followers = children[task]
            if (
                is_bare
                and followers
                and all(each in members and each.cron == task.cron for each in followers)
            ):
                flow.tasks.remove(task)
                plan.folded.append(task)
                task.name = task.node.name
                task.note(Topic.CHANGED, "These virtual nodes only started a flow, as its root now does")
                for child in followers:
                    child.parents.remove(task)


def _give_names(plan: Plan) -> None:
    wanted = Counter(plain_name(task.node.name) for task in plan.tasks)
    names = Names([TABLES_FOLDER] if plan.tables else [])
    for flow in plan.flows:
        # Any schedule may end up as the flow's own, or be spelt as a cron to keep a ledger.
        schedules = {text for task in flow.tasks for text in (task.schedule, str(task.cron or Manual.text))}
        labels = {"", "_manual", *(cycle_in("", Manual.text, text, flow.zone).name for text in schedules)}
        usual = plain_name(flow.title, FLOW_BYTES)
        flow.name = next(
            name
            for name in chain([usual], numbered(f"{usual}_flow"))
            if not any(name + label in wanted or name + label in names.taken for label in labels)
        )
        names.taken.update(flow.name + label for label in labels)
    pairs = [(flow, task) for flow in plan.flows for task in flow.tasks]
    # Those that can keep their names go first.
    for flow, task in sorted(pairs, key=lambda pair: wanted[plain_name(pair[1].node.name)] > 1):
        own = plain_name(task.node.name)
        task.name = names.claim(own if wanted[own] == 1 else f"{flow.name}_{own}")
        if task.name != as_name(task.node.name) and task.node.kind != _OUTSIDE:
            task.note(
                Topic.CHANGED, "These have new names, as each must be a short and unique word", task.node.name
            )
