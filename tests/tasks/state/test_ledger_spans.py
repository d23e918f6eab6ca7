import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from airflow_maxcompute.tasks.model.timing import Grid
from airflow_maxcompute.tasks.state.ledger import Ledger, Span, TickState

GRID = Grid("daily at 00:00", "UTC")
TICKS = [datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days=day) for day in range(14)]


def test_each_tick_has_the_state_that_was_put_last_and_the_spans_are_as_few_as_can_be():
    draw = random.Random(0)
    for _ in range(40):
        ledger, states = Ledger(), {}
        for _ in range(12):
            ticks = TICKS[draw.randrange(len(TICKS)) :][: draw.randint(1, 4)]
            state = draw.choice([TickState.SUCCEEDED, TickState.FAILED, TickState.OWED])
            ledger.put(Span(ticks[0], ticks[-1], state, GRID))
            states |= dict.fromkeys(ticks, state)
            assert [(tick, span.state) for span in ledger.spans for tick in span.ticks()] == sorted(
                states.items()
            )
            assert not any(
                one.state is other.state and one.adjoins(other) for one, other in pairwise(ledger.spans)
            )
