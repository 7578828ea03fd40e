"""Everything that depends on the kind of target. Each kind is one module, which `registry.py` lists."""
