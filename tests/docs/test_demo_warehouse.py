"""The whole demo: the shop's orders reach the nightly ranking through the hourly flow."""

import pytest

DEMO = "dags/tasks"


@pytest.fixture
def demo(maxcompute):
    """The shop has been open for the last minute of 1 March."""
    maxcompute.load(DEMO, at="2026-03-01 23:59")
    maxcompute.advance("50 seconds")
    maxcompute.sql("ALTER TASK place_orders SUSPEND")
    return maxcompute


def is_ranking_whole(demo):
    ordered = demo.sql("SELECT city, sum(cents DIV 100) FROM orders GROUP BY city")
    return len(ordered) == 3 and set(demo.sql("SELECT city, revenue FROM ads_city_rank")) == set(ordered)


def test_the_days_orders_are_ranked_at_night(demo):
    demo.advance(to="2026-03-02 09:00")
    assert is_ranking_whole(demo)
    assert demo.alerts == []


def test_the_night_waits_for_the_hours_and_warns_of_its_deadline(demo):
    demo.sql("ALTER TASK order_sync SUSPEND")
    demo.advance(to="2026-03-02 07:00")
    assert [run.outcome for run in demo.runs("dwd_paid_order_di")] == [None]
    [alert] = demo.alerts
    assert (alert.kind, alert.task) == ("deadline", "ads_city_rank")
    assert "held up by sync_orders" in alert.detail or "held up by order_sync" in alert.detail

    demo.sql("ALTER TASK order_sync RESUME")
    demo.advance(to="2026-03-02 09:00")
    assert is_ranking_whole(demo)
    assert demo.alerts == [alert]


def test_a_negative_amount_stays_out_of_the_ranking(demo):
    demo.sql("INSERT INTO orders VALUES (1, 'Hangzhou', -500, getdate())")
    demo.advance(to="2026-03-02 03:00", may_fail="dwd_paid_order_di")
    assert "no_negative_amount" in str(demo.runs("dwd_paid_order_di")[0].error)
    assert demo.sql("SELECT * FROM ads_city_rank") == []


@pytest.mark.parametrize("start", ["00:00:00", "00:30", "00:59:50", "01:59:50", "02:30", "12:00", "23:59:50"])
def test_the_nightly_flow_can_be_run_at_once_at_any_time_of_day(maxcompute, start):
    maxcompute.load(DEMO, at=f"2026-03-02 {start}")
    for _ in range(2):
        maxcompute.sql("EXECUTE TASK nightly")
        assert maxcompute.runs("ads_city_rank")[-1].outcome == "success"
        maxcompute.advance("20 seconds")
