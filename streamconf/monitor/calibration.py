"""One model's lanes for a key and for the pool: which issues an interval, and what each learns."""

from streamconf.compiled import Record, Records, kernel
from streamconf.intervals.lane import is_warm, issue, learn, note_score, observe
from streamconf.intervals.plan import ADAPTIVE
from streamconf.intervals.ticket import is_usable_forecast, nest
from streamconf.monitor.keys import BLANK_LEARNER, WHOLE_STREAM, Keys


@kernel
def issue_levels(
    plans: Records, keys: Keys, key_slot: int, model: int, forecast: Record, tickets: Records
) -> None:
    if not is_usable_forecast(forecast):
        return
    for level in range(len(plans)):
        ticket, own = tickets[level], keys.cells[key_slot, model, level]
        ticket.is_issued, ticket.is_pooled = True, key_slot == WHOLE_STREAM or not is_warm(own.lane)
        cell = keys.cells[WHOLE_STREAM, model, level] if ticket.is_pooled else own
        issue(plans[level], cell.lane, keys.learners[cell.learner], forecast, ticket)
    if len(plans) > 1:
        nest(plans, tickets)


@kernel
def teach(
    plans: Records, keys: Keys, key_slot: int, model: int, tickets: Records, actual: float
) -> None:
    """The lane that issued a ticket learns how it did. The other learns the label alone."""
    for level in range(len(plans)):
        plan, ticket = plans[level], tickets[level]
        own, pool = keys.cells[key_slot, model, level], keys.cells[WHOLE_STREAM, model, level]
        issuer = pool if ticket.is_pooled else own
        learn(plan, issuer.lane, keys.learners[issuer.learner], keys.arena, ticket, actual)
        if not ticket.is_pooled:
            note_score(plan, pool.lane, keys.arena, ticket, actual)
        elif key_slot != WHOLE_STREAM:
            observe(plan, own.lane, keys.learners[own.learner], keys.arena, ticket, actual)
        _equip(plan, keys, own)
        _equip(plan, keys, pool)


@kernel
def rehearse(
    plans: Records, keys: Keys, key_slot: int, model: int, ticket: Record, actual: float
) -> None:
    """Fill the windows alone. Experts taught by prompt labels would mislead on late ones."""
    for level in range(len(plans)):
        for slot in (WHOLE_STREAM, key_slot):
            cell = keys.cells[slot, model, level]
            note_score(plans[level], cell.lane, keys.arena, ticket, actual)
            _equip(plans[level], keys, cell)
            if key_slot == WHOLE_STREAM:
                break


@kernel
def _equip(plan: Record, keys: Keys, cell: Record) -> None:
    """Give a lane its learner once it is warm."""
    if cell.learner == BLANK_LEARNER and plan.method == ADAPTIVE and is_warm(cell.lane):
        cell.learner = keys.head[0].learners
        keys.head[0].learners += 1
