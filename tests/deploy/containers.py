"""Doing outside a container what a container would be told to do."""

import os
from pathlib import Path
from unittest import mock

from streamconf_connectors.cli import app

ROOT = Path(__file__).parent.parent.parent
DEPLOY = ROOT / "deploy"


def accepted(arguments, environment):
    """What the real command line hands to the worker or to the select job, which do not run."""
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch("streamconf_connectors.service.process.run_worker") as worker,
        mock.patch("streamconf_connectors.select.run.select_in_terminal") as job,
    ):
        app(arguments, standalone_mode=False)
    [call] = worker.call_args_list + job.call_args_list
    return call.args[0]


def pod_template(manifests, kind):
    spec = manifests[kind]["spec"]
    return (spec["jobTemplate"]["spec"] if kind == "CronJob" else spec)["template"]


def mounted_arguments(manifests, kind, root):
    """Lay out a pod's volumes under `root`, and return its arguments with paths that lead there."""
    pod, config_map = pod_template(manifests, kind)["spec"], manifests["ConfigMap"]
    [container] = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}

    def moved(text):
        for mark in '="':
            text = text.replace(f"{mark}/", f"{mark}{root}/")
        return f"{root}{text}" if text.startswith("/") else text

    for mount in container["volumeMounts"]:
        folder, volume = Path(moved(mount["mountPath"])), volumes[mount["name"]]
        folder.mkdir(parents=True, exist_ok=True)
        if "secret" in volume:
            (folder / "password").write_text("from the secret")
        if "configMap" in volume:
            assert volume["configMap"]["name"] == config_map["metadata"]["name"]
            for name, text in config_map["data"].items():
                (folder / name).write_text(moved(text))
    return [moved(argument) for argument in container["args"]]
