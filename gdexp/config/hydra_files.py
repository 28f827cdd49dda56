"""What a sweep's .hydra/ folder holds, for those who look there as after any Hydra program."""

from typing import Any

from omegaconf import DictConfig, OmegaConf

from gdexp.config.overrides import masked


def hydra_files(
    master: DictConfig, first_job: Any, secret_keys: set[str], multirun: bool
) -> dict[str, Any]:
    """Each file's content, by its path. As in Hydra's own, interpolations are not resolved."""
    if not (folder := master.hydra.output_subdir):
        return {}
    node: Any = OmegaConf.to_container(master.hydra)
    del node["job"]["override_dirname"]  # It only repeats the overrides.
    config = OmegaConf.create(first_job)
    for key in secret_keys:
        OmegaConf.update(config, key, "***")
    task = node["overrides"]["task"] = masked(node["overrides"]["task"], secret_keys)
    node["mode"] = "MULTIRUN" if multirun else "RUN"
    job = OmegaConf.to_container(config)
    contents = {"config": job, "overrides": task, "hydra": {"hydra": node}}
    return {f"{folder}/{name}.yaml": content for name, content in contents.items()}
