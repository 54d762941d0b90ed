"""Prints the comparisons as Markdown tables."""


def print_row(*cells: str) -> None:
    print(f"| {cells[0]:<46} |", *(f"{cell:>9} |" for cell in cells[1:]), flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row("-" * 46, *["-" * 8 + ":"] * (len(cells) - 1))


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:.{2 if seconds < 1e-5 else 1 if seconds < 1e-4 else 0}f}"
