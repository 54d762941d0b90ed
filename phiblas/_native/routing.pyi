KERNEL_NAMES: tuple[str, ...]

def prefer(
    kernel: str | None = None, packs: str | None = None, mirrored: bool | None = None
) -> None: ...
