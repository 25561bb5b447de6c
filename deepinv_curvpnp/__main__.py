"""``python -m deepinv_curvpnp``, which is also how torchrun starts the command."""

from .cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
