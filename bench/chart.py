"""Draws each case's ratio against each peer, by family."""

from statistics import geometric_mean

from matplotlib.figure import Figure

PEERS = {
    "numpy": ("NumPy", "#0072b2", "o"),
    "torch": ("PyTorch", "#d55e00", "s"),
    "jax": ("JAX", "#009e73", "^"),
    "paddle": ("PaddlePaddle", "#cc79a7", "D"),
}
LEAST, MOST = 0.4, 100


def draw(families: dict[str, dict[str, dict[str, float]]], path: str) -> None:
    figure = Figure((8, 1.3 + 0.5 * len(families)), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(LEAST, 1, color="#f6dcdc", label="phiblas is slower")
    for place, (peer, (label, color, marker)) in enumerate(PEERS.items()):
        points = [
            (min(max(ratios[peer], LEAST), MOST), row + 0.17 * (place - 1.5))
            for row, cases in enumerate(families.values())
            for ratios in cases.values()
            if peer in ratios
        ]
        if points:
            axes.scatter(*zip(*points, strict=True), 14, color, marker, label=label, clip_on=False)
    means = [geometric_mean(min(r.values()) for r in cases.values()) for cases in families.values()]
    rows = range(len(families))
    axes.scatter(means, rows, 600, "black", "|", label="mean against the fastest")
    axes.set_yticks(
        rows, [f"{name}  {mean:.1f}" for name, mean in zip(families, means, strict=True)]
    )
    axes.set_yticks([row + 0.5 for row in rows], minor=True)
    axes.set(xscale="log", xlim=(LEAST, MOST), ylim=(len(families) - 0.5, -0.5))
    axes.set_xticks([0.5, 1, 2, 3, 5, 10, 30, MOST], ["0.5", *"1235", "10", "30", f"{MOST}+"])
    axes.set_xlabel("the peer's time over phiblas's; each point is one case")
    axes.tick_params(which="minor", length=0, labelbottom=False)
    axes.grid(axis="y", which="minor", color="#dddddd")
    legend = figure.legend(loc="outside upper center", ncols=3, frameon=False)
    legend.legend_handles[-1].set_sizes([120])
    figure.savefig(path, dpi=110)
