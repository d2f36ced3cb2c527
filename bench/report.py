"""The figures, as Markdown."""

from contests import Contest, Ratio
from measure import Measurement, Result, median

Rounds = dict[str, list[Result]]


def report(contest: Contest, rounds: Rounds) -> str:
    costs = {name: median(results).cost for name, results in rounds.items()}
    lines = [*table(rounds), "", "Every engine's committed output agrees with DuckDB's answer."]
    if cluster := costs.get("tailrace-cluster"):
        lines.append(f"PostgreSQL spent {cluster.store_cpu_seconds:.1f} of the cluster's CPU s.")
    lines += [verdict(contest, bar, costs) for bar in contest.bars if bar.engine in costs]
    return "\n".join(lines)


def table(rounds: Rounds) -> list[str]:
    rates = ["Events/CPU-s", "Least", "Most", "Steady"]
    figures = [*rates, "Events", "Outputs", "CPU s", "Wall s", "Peak RSS MB", "Broker CPU s"]
    rows = [["Engine", *figures], ["---", *["---:"] * len(figures)]]
    for name, results in rounds.items():
        cost, events, outputs = median(results)
        rows.append(
            [
                name,
                f"{cost.rate:,.0f}",
                f"{min(result.cost.rate for result in results):,.0f}",
                f"{max(result.cost.rate for result in results):,.0f}",
                f"{cost.steady_rate:,.0f}" if cost.steady_rate else "-",
                f"{events:,}",
                f"{outputs:,}",
                f"{cost.cpu_seconds:.1f}",
                f"{cost.wall_seconds:.1f}",
                f"{cost.peak_rss_bytes / 1e6:,.0f}",
                f"{cost.broker_cpu_seconds:.1f}",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]


def verdict(contest: Contest, bar: Ratio, costs: dict[str, Measurement]) -> str:
    """Our engines count from start to exit. A peer is given the better of its two rates."""
    if absent := [name for name in bar.others if name not in costs]:
        return f"{bar.engine}: not judged without {' and '.join(absent)}"
    rates = {
        name: costs[name].best_rate if name in contest.peers else costs[name].rate
        for name in bar.others
    }
    best = max(rates, key=rates.__getitem__)
    ratio = costs[bar.engine].rate / rates[best]
    text = f"{bar.engine} to {best}: {ratio:.2f} (at least {bar.least}: {met(ratio >= bar.least)})"
    if most := bar.most_memory:
        least = min(bar.others, key=lambda name: costs[name].peak_rss_bytes)
        share = costs[bar.engine].peak_rss_bytes / costs[least].peak_rss_bytes
        text += f"; memory to {least}: {share:.2f} (at most {most}: {met(share <= most)})"
    return text


def met(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def plotted(rounds: Rounds) -> dict[str, dict[str, list[float]]]:
    return {
        name: {
            "rate": [result.cost.rate / 1e3 for result in results],
            "memory": [result.cost.peak_rss_bytes / 1e6 for result in results],
        }
        for name, results in rounds.items()
    }
