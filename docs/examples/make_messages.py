"""Write messages.csv: thirty weeks of generated messages between the desks of a made-up company.

    python docs/examples/make_messages.py

Each message is a habit, a reply, a note to a partner's partner, or a first approach to a busy desk.
Long messages are answered more often than short ones, so `words` says something about what follows.
`topic` is the sender's department most of the time.
"""

import heapq
from pathlib import Path

import numpy as np
import pandas as pd

DEPARTMENTS = {
    "money": "Billing Payroll Treasury Audit Tax Expenses Buying Debts Budgeting Insurance",
    "contracts": "Legal Standards Licensing Privacy Patents Risk Records Policy Ethics Leasing",
    "customers": "Sales Support Marketing Renewals Returns Press Events Alliances Pricing Demos",
    "product": "Design Research Mobile Web Platform Security Quality Analytics Releases Docs",
    "logistics": "Warehouse Shipping Customs Fleet Packing Stock Dispatch Repairs Assembly Safety",
    "office": "Hiring Training Benefits Premises Reception Helpdesk Travel "
    "Catering Library Mailroom",
}
WEEKS, THREADS = 30, 1850
MONDAY = pd.Timestamp("2024-01-08")
HOURS_A_DAY, HOURS_A_WEEK = 9, 45  # the clock below counts office hours only


def messages(seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    desks = [(name, topic) for topic, names in DEPARTMENTS.items() for name in names.split()]
    names, topics = map(np.array, zip(*desks, strict=True))
    busy = rng.lognormal(0, 0.7, len(desks))
    busy[0] = busy.max()

    def other_than(desk: int, weights: np.ndarray) -> int:
        weights = weights * (np.arange(len(desks)) != desk)
        return int(rng.choice(len(desks), p=weights / weights.sum()))

    near = busy * (1 + 9 * (topics[:, None] == topics))
    habits = [[other_than(desk, weights) for _ in range(3)] for desk, weights in enumerate(near)]
    habits[0][0] = list(names).index("Legal")  # the pair that the examples ask about
    partners: list[list[int]] = [list(habit) for habit in habits]
    starts = rng.uniform(0, WEEKS * HOURS_A_WEEK, THREADS)
    senders = rng.choice(len(desks), THREADS, p=busy / busy.sum())
    pending = sorted(
        (float(hour), int(sender), -1) for hour, sender in zip(starts, senders, strict=True)
    )
    rows = []
    while pending and pending[0][0] < WEEKS * HOURS_A_WEEK:
        hour, sender, recipient = heapq.heappop(pending)
        if recipient < 0:
            kind = rng.choice(["habit", "triangle", "approach"], p=[0.78, 0.17, 0.05])
            if kind == "habit":
                recipient = habits[sender][rng.choice(3, p=[0.55, 0.3, 0.15])]
            elif kind == "triangle":
                recipient = int(rng.choice(partners[partners[sender][-1]][-3:]))
            if recipient in (-1, sender):
                recipient = other_than(sender, busy)
            if recipient not in habits[sender] and rng.random() < 0.3:
                habits[sender][rng.integers(1, 3)] = recipient
        words = int(rng.lognormal(4.2, 0.8)) + 3
        if rng.random() < (0.7 if words > 90 else 0.2):
            heapq.heappush(pending, (hour + 0.1 + rng.exponential(4), recipient, sender))
        partners[sender].append(recipient)
        partners[recipient].append(sender)
        week, within = divmod(hour, HOURS_A_WEEK)
        day, within = divmod(within, HOURS_A_DAY)
        sent_at = MONDAY + pd.Timedelta(weeks=week, days=day, hours=8.5 + within)
        topic = topics[sender] if rng.random() < 0.8 else rng.choice(topics)
        rows.append((names[sender], names[recipient], sent_at.floor("s"), words, topic))
    return pd.DataFrame(rows, columns=["sender", "recipient", "sent_at", "words", "topic"])


if __name__ == "__main__":
    messages().to_csv(Path(__file__).with_name("messages.csv"), index=False, lineterminator="\n")
