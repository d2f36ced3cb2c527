"""What a run prints at its end."""

from collections import Counter
from statistics import median

from schedule import DECK


def fault_table(faults):
    counts = Counter((fault.action, fault.subject) for fault in faults)
    actions, subjects = (list(dict.fromkeys(names)) for names in zip(*DECK, strict=True))
    lines = [" " * 18 + "".join(f"{action:>10}" for action in actions)]
    for subject in subjects:
        cells = (counts[a, subject] if (a, subject) in DECK else "" for a in actions)
        lines.append(f"{subject:18}{''.join(f'{cell:>10}' for cell in cells)}".rstrip())
    return "\n".join(lines)


def schedule(rounds):
    return "\n".join(
        f"round {number} +{fault.at:5.2f}s {fault}"
        for number, faults in enumerate(rounds, 1)
        for fault in faults
    )


def summary(trial, seconds):
    lines = [
        f"Faults: {len(trial.faults)} in {seconds:.0f}s, "
        f"of which {len(trial.unfelt)} were on a link that nothing was using",
        f"Bids fed: {len(trial.bids):,}",
        f"Spilled state read back by: {', '.join(sorted(trial.spilled)) or 'nothing'}",
    ]
    if times := trial.catch_ups:
        lines.append(f"Catching up: median {median(times):.1f}s, longest {max(times):.1f}s")
    if trial.matched:
        rows = ", ".join(f"{name} {count:,}" for name, count in trial.matched.items())
        lines.append(f"Rows equal to the oracle's: {rows}")
    return "\n".join(lines)
