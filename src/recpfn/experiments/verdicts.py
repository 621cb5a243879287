"""An experiment's state, and its verdict in words. Each verdict ends in what to do."""

import math
from datetime import UTC, datetime

from recpfn.evaluation.wording import percent
from recpfn.experiments.comparison import share_of
from recpfn.experiments.looks import SPLIT_ALPHA, Look
from recpfn.io.time_units import DAY

OPEN_STATES = ("too early", "no events", "running")  # in which waiting can bring a result
SILENCE = 3 * DAY  # with no answer, after which traffic has stopped. A shop may close for a weekend
NO_TRAFFIC = "There is no traffic yet. Ask for the slot with each visitor's user_id, and the experiment starts."


def reach_verdict(look: Look) -> tuple[str, str]:
    """Return the state and the verdict."""
    design = look.design
    if look.split_p < SPLIT_ALPHA:
        return "faulty split", _describe_faulty_split(look)
    findings = [_describe_arm(look, arm) for arm in design.arms[1:]] if look.can_decide else []
    state, advice = _advise(look)
    return state, " ".join([*findings, *_list_remarks(look), advice])


def date_of(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def _advise(look: Look) -> tuple[str, str]:
    design = look.design
    control = design.arms[0]
    if look.best or look.winners:
        return "decided", _advise_on_result(look)
    if _are_alike(look):
        return (
            "alike",
            f"Stop, because the arms are alike: none differs by {percent(design.gain)} or more. Keep {control}.",
        )
    if design.is_over and look.can_decide:
        return "undecided", f"Stop: the {design.plan.days} days showed no better arm. Keep {control}{_next_step(look)}."
    if design.plan.withdrawn and not design.is_over:
        return "traffic stopped", (
            f"Traffic has stopped: the experiment left the placements file on {date_of(design.plan.withdrawn)}, with "
            f"no result. Put it back, or keep {control}."
        )
    if not design.is_over and design.now - design.latest > SILENCE:
        return "traffic stopped", (
            f"Traffic has stopped: the last list was shown on {date_of(design.latest)}. Check that the site still asks "
            "for the slot, with each visitor's user_id."
        )
    if look.has_enough_users and design.obstacle:
        return "no events", design.obstacle
    if design.is_over:
        return "undecided", (
            f"Stop: in {design.plan.days} days an arm got fewer than {look.fewest_users} users, which is too few to "
            f"compare. Keep {control}, or start a longer experiment under a new name."
        )
    wait = f"Keep it running until the final look on {date_of(design.end)}."
    if not look.has_enough_users:
        return "too early", f"It is too early to say: each arm needs {look.fewest_users} users or more. {wait}"
    return "running", " ".join([*_describe_prospect(look), wait])


def _advise_on_result(look: Look) -> str:
    design = look.design
    control = design.arms[0]
    leader = look.best or max(
        look.winners, key=lambda arm: look.compare(control, arm).other_sum / look.users_of(arm).height
    )
    action = f"keep {leader}" if leader == control else f"switch to {leader}"
    if design.plan.withdrawn:
        return f"It ended on {date_of(design.plan.withdrawn)}, and {leader} led. Check that the slot now shows that."
    if len(design.arms) == 2:
        return f"Stop, and {action}."
    if look.best:
        return f"{leader} is the best of the {len(design.arms)} arms. Stop, and {action}."
    close = " or ".join(arm for arm in design.arms if arm != leader and not look.beats(leader, arm))
    return f"{leader} leads the {len(design.arms)} arms, but cannot be told apart from {close}. Stop, and {action}."


def _are_alike(look: Look) -> bool:
    """Tell whether every difference from the control is shown to be smaller than the gain that is worth finding."""
    control, *others = look.design.arms
    if not look.can_decide:
        return False
    intervals = [look.compare(control, arm).ratio_interval(look.boundary) for arm in others]
    return all(1 - look.design.gain < least and most < 1 + look.design.gain for least, most in intervals)


def _next_step(look: Look) -> str:
    if look.design.plan.is_interleaved:
        return ", or try an arm whose lists differ more"
    return ", or interleave two arms, which needs far fewer users"


def _describe_prospect(look: Look) -> list[str]:
    """Say what the final look could find, once a day's traffic is known."""
    design = look.design
    if design.now - design.start < DAY or math.isinf(gain := look.detectable_gain):
        return []
    if design.plan.is_interleaved:
        size = f"a preference of {percent(share_of(1 + gain))}"
    else:
        size = f"a gain of {percent(gain)}"
    prospect = [f"At this traffic, the final look finds {size} four times in five."]
    if gain > design.gain and not design.plan.is_interleaved:
        prospect.append("Interleaving finds smaller differences.")
    return prospect


def _describe_arm(look: Look, arm: str) -> str:
    design = look.design
    control = design.arms[0]
    comparison = look.compare(control, arm)
    least, most = comparison.ratio_interval(look.boundary)
    wins, loses = look.beats(arm, control), look.beats(control, arm)
    if design.plan.is_interleaved:
        n_votes = comparison.control_sum + comparison.other_sum
        if not n_votes:
            return "No user has taken more of one arm's items than of the other's."
        standing = (
            f"Users prefer the lists of {arm if wins else control}" if wins or loses else "No preference is shown"
        )
        return (
            f"{standing}: of {n_votes:,} who took more of one arm's items, {percent(share_of(comparison.ratio))} chose "
            f"{arm}, between {percent(share_of(least))} and {percent(share_of(most))} with 95% confidence."
        )
    standing = "beats" if wins else "loses to" if loses else "cannot be told apart from"
    size = f"{comparison.difference_at(math.inf):+.3g}"
    if math.isfinite(comparison.ratio):
        size = percent(comparison.ratio - 1, True)
    span = f"at least {percent(least - 1, True)}"
    if math.isfinite(most):
        span = f"between {percent(least - 1, True)} and {percent(most - 1, True)}"
    return f"{arm} {standing} {control} in {design.metric} per user: {size}, {span} with 95% confidence."


def _list_remarks(look: Look) -> list[str]:
    design = look.design
    remarks = []
    if design.plan.is_interleaved:
        return ["That says which list people prefer, and not what it adds to sales."] if look.can_decide else []
    if look.can_decide and design.metric == "revenue" and design.plan.revenue_cap:
        remarks.append(f"Each user's revenue counts up to {design.plan.revenue_cap:,.2f}.")
    if n_mixed := int((look.users["n_arms"] > 1).sum()):
        remarks.append(f"{n_mixed:,} users saw several arms, as on a second device, and count in their first.")
    return remarks


def _describe_faulty_split(look: Look) -> str:
    shares = ", ".join(
        f"{arm} {percent(look.users_of(arm).height / look.users.height)} for {percent(share)}"
        for arm, share in look.design.plan.shares.items()
    )
    return (
        f"Do not trust these figures: the split did not come out as planned ({shares}). Find what loses users or "
        "changed the shares, and start again under a new name."
    )
