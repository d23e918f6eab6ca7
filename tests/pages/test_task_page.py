"""A task's page: its buttons, the reason that it gives, and its times."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from airflow.models.log import Log
from airflow.utils.session import create_session
from playwright.sync_api import expect
from sqlalchemy import select

from airflow_maxcompute.scheduling.metadb.state_stores import graph_store
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.state.checks import check_journal
from airflow_maxcompute.tasks.state.ledger import TickState
from airflow_maxcompute.watcher import trigger
from tests.internals.idle_airflow import DATED, LAST_TICK, put_next_run, task
from tests.internals.test_waits import enter

pytestmark = pytest.mark.slow


def run_by_hand(site, name):
    assert site.client().submit(f"/tasks/{name}/run").status_code == 200
    site.run()


def watch_one_tick(site, name):
    """Have the task's watcher check its WHEN, and store the result as it would."""
    graph = site.airflow.task(name).graph

    async def ask(check):
        batcher = trigger.batcher_of("maxcompute_default", asyncio.get_running_loop())
        watcher = trigger.WhenWatcher.of(graph, "maxcompute_default")
        check.follow(graph.root)
        await watcher._ask(batcher, Plan(graph, name, datetime.now(UTC)), check)

    with (
        create_session() as session,
        check_journal(graph_store(name, session), name) as check,
        ThreadPoolExecutor(1) as thread,  # Playwright has a loop of its own in this one.
    ):
        thread.submit(asyncio.run, ask(check)).result()


def test_run_now_twice_makes_one_run(site, window):
    site.sql("CREATE TABLE t (n BIGINT)")
    site.load(task("a", rest="AS INSERT INTO t VALUES (1)"))
    page, other_tab, client = window().open("/tasks/a"), window().page, site.client()
    other_tab.route(
        "**/tasks/a",
        lambda route: route.fallback() if route.request.is_navigation_request() else route.abort(),
    )
    other_tab.goto(page.url)

    page.get_by_role("button", name="Run now").dblclick()
    expect(page.locator("#heading")).to_contain_text("A manual run is queued")
    expect(page.locator("#now")).to_contain_text("A run is queued")
    expect(page.get_by_role("button", name="Run now")).to_be_disabled()
    other_tab.get_by_role("button", name="Run now").click()
    expect(other_tab.locator("#heading")).to_contain_text("A manual run is queued")
    site.run()
    assert [*site.sql("SELECT count(*) FROM t")] == [(1,)]
    expect(page.get_by_role("button", name="Run now")).to_be_enabled()

    submissions = [str(uuid4()) for _ in range(4)]

    def send(submission):
        return client.submit("/tasks/a/run", submission=submission).status_code

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(send, submissions)] == [200] * 4
    site.run()
    assert send(site.airflow.runs("a")[-1].run_id.removeprefix("manual__")) == 200
    assert [run.state for run in site.airflow.runs("a")] == ["success"] * 2
    assert [*site.sql("SELECT count(*) FROM t")] == [(2,)]


def test_the_other_buttons_do_nothing_the_second_time(site):
    site.sql("CREATE TASK made SCHEDULE='yearly on 02-29' AS SELECT 1")
    client, audited = site.client(), select(Log.event).where(Log.event.startswith("maxcompute."))

    def send(action):
        return client.submit(f"/tasks/made/{action}", enrolled="true").status_code

    assert site.client("viewer").submit("/tasks/made/run").status_code == 403
    for action in ("quarantine", "suspend", "resume", "suspend", "delete"):
        with ThreadPoolExecutor(2) as pool:
            assert [*pool.map(send, [action] * 2)] == [200, 200], action
        events = site.airflow.rows(audited.order_by(Log.id))
        assert (send(action), events[-1]) == (200, f"maxcompute.{action}")
        assert len(site.airflow.rows(audited)) == len(events)
    assert site.airflow.task("made") is None


def test_a_mended_when_is_no_longer_blamed(site, window):
    text = task("watched", "30 minutes", "WHEN stream_has_data('gate') AS SELECT 1") + task(
        "daily", rest="WHEN %s AS SELECT 1"
    )
    text += "CREATE TASK below AFTER watched AS SELECT 1;"
    site.load(text % "stream_has_data('typo')")
    watch_one_tick(site, "watched")
    site.client().submit("/tasks/daily/run")
    run_by_hand(site, "watched")
    browser = window()

    page = browser.open("/tasks/daily")
    expect(page.locator("#now")).to_contain_text(re.compile("WHEN has been failing.*typo"))
    expect(page.locator("#heading .badge")).to_have_text(["Active", "Failed"])
    expect(page.locator("#sql pre")).to_have_text("WHEN stream_has_data('typo') AS SELECT 1;")
    log = page.get_by_role("link", name="See the log")
    expect(log).to_have_attribute("href", re.compile(r"^/dags/daily/runs/manual__.+/tasks/daily$"))
    site.load(text % "false")
    expect(page.locator("#now")).to_contain_text("has been changed")
    run_by_hand(site, "daily")
    expect(page.locator("#now")).to_contain_text("WHEN has been false")

    page = browser.open("/tasks/below")
    expect(page.locator("#now")).to_contain_text(re.compile("the WHEN of watched fails.*gate"))
    site.sql("""CREATE TABLE t (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
        CREATE STREAM gate ON TABLE t VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append')""")
    watch_one_tick(site, "watched")
    expect(page.locator("#now")).to_contain_text("The WHEN of watched has been false")
    page.locator("#now").get_by_role("link", name="watched").click()
    expect(page.locator("#now")).to_contain_text("so there is nothing to do")
    expect(page.locator("#heading .badge")).to_have_text(["Active"])
    expect(page.locator("#fields")).to_contain_text("every 30 minutes")
    expect(browser.open("/").locator("td.status")).to_have_text(["Active"] * 3)


def test_a_task_names_the_branch_that_stopped_it_and_no_other(site, window):
    site.load(
        task("top")
        + """CREATE TASK east AFTER top WHEN false AS SELECT 1;
        CREATE TASK west AFTER top AS SELECT * FROM `absent`;
        CREATE TASK meet AFTER east, west AS SELECT 1;
        CREATE TASK leaf AFTER meet AS SELECT 1"""
    )
    run_by_hand(site, "top")
    page = window().open("/tasks/leaf")
    expect(page.locator("#now")).to_contain_text(
        re.compile("because west failed: .*absent cannot be resolved")
    )
    links = page.locator("#now a")
    expect(links).to_have_text(["west", "See the log of west"])
    expect(links.first).to_have_attribute("href", "/maxcompute/tasks/west")

    site.sql("CREATE TABLE absent (n BIGINT)")
    run_by_hand(site, "top")
    expect(page.locator("#now")).to_contain_text("Waiting for the next tick")

    site.load("\nCREATE TASK top SCHEDULE='never' AS SELECT 1")
    expect(page.locator("#now")).to_contain_text(re.compile(r"Broken.*tasks/tasks\.sql:2"))
    expect(page.locator("#heading button")).to_have_count(0)


def test_waits_name_only_the_tasks_that_the_user_may_see(site, window):
    waits = "TASKPROPERTIES ('wait_for'='shared, private_load', 'deadline'='08:00')"
    site.load(
        {
            "tasks.sql": task("shared", rest=DATED),
            "private/flow.toml": f"schedule = 'daily at {LAST_TICK:%R}'",
            "private/private_load.sql": "INSERT OVERWRITE TABLE t PARTITION (ds='${bizdate}') SELECT 1",
            "report/flow.toml": f"schedule = 'daily at {LAST_TICK:%R}'",
            "report/total.sql": "SELECT * FROM t WHERE ds='${bizdate}'",
            "urgent.sql": task("urgent", rest=f"{waits} {DATED}"),
        }
    )
    enter(site.airflow, TickState.FAILED, "private_load", "urgent")
    put_next_run("report", LAST_TICK)
    site.run()
    assert "waits for private_load" in site.client().page("/tasks/total")
    browser = window("narrow")
    page = browser.open("/tasks/total")
    expect(page.locator(".strip .mark")).to_have_class("mark waiting")
    for part in ("#now", "#dependencies"):
        expect(page.locator(part)).to_contain_text("a task that you may not see")
    assert "private" not in page.content()

    page = browser.open("/tasks/urgent")
    expect(page.locator("#dependencies li")).to_have_text(["shared", "a task that you may not see"])
    assert "private" not in page.content()
    expect(page.locator("#heading .badge")).to_have_text(["Active", "Missing"])
    expect(page.locator("#runs dd a")).to_have_attribute("href", "/maxcompute/dates?search=urgent")
    expect(page.locator("#fields a")).to_have_attribute("href", re.compile(r"/tonight\?date=\d"))
    expect(page.locator("#fields a")).to_contain_text("08:00:00+00:00")


def test_the_dags_tab_follows_airflows_switch_and_zone(site, window):
    site.load(
        task("a", "yearly on 03-02 at 02:00", "TASKPROPERTIES ('timezone'='Asia/Shanghai') AS SELECT 1")
    )
    browser = window()
    frame, page = browser.open_in_airflow("/dags/a/plugin/maxcompute-task"), browser.page
    expect(frame.locator("#now")).to_contain_text("-03-01 18:00:00+00:00 (03-02 02:00 Asia/Shanghai)")
    switch = page.get_by_test_id("toggle-pause")
    expect(switch.locator("input")).to_be_checked()

    frame.get_by_role("button", name="Suspend").click()
    expect(switch.locator("input")).not_to_be_checked(timeout=10_000)
    switch.click()
    expect(frame.locator("#heading .badge")).to_have_text(["Active"])

    page.get_by_role("button", name="+00:00").click()
    page.get_by_role("dialog").get_by_role("combobox").fill("Tokyo")
    page.get_by_role("option", name="Asia/Tokyo").click()
    for part in ("#now", "#fields"):
        expect(frame.locator(part)).to_contain_text("-03-02 03:00:00+09:00 (02:00 Asia/Shanghai)")
    assert "+08:00" not in frame.locator("main").inner_text()
