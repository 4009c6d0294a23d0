"""The published protocols, and our own measurements.

protocols.toml lists each benchmark's tasks, methods and seeds. `running.bench` runs those that have no saved
result yet, and the protocol's `kind` chooses the module that does the work:

- `paper_tables`: the paper's regression tables, with its network and recipe.
- `images`: noisy labels, groups and domains on images.
- `estimators`: the estimators at their defaults, beside their `peers`.
- `loops`: `EllipticLoss` in a user's own loop, with `loop_tasks`, `loop_training` and `fine_tuning`.
- `moons`: the maximum principle on two moons.
- `shortcuts`: inferred groups on tables and text.
- `gpu`: CUDA against the CPU.
- `speed`: what the bridge and the estimators cost.

`sources` finds or downloads the public files, and `datasets` and `image_tasks` make tasks of them. `series`
makes up its own.
"""
