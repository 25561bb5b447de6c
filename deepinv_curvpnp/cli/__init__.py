"""The ``curvpnp`` command. Only this package prints."""
