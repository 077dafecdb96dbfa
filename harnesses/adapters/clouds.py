"""The hosts of the clouds that serve models, for the model and for signing in. They depend on the region."""

import re
from collections.abc import Mapping
from pathlib import Path

from harnesses.adapters import settings_files

AWS_REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION", "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION")
GOOGLE_REGIONS = re.compile(r"CLOUD_ML_REGION|VERTEX_REGION_\w+|(GOOGLE_(CLOUD|VERTEX)|VERTEX)_LOCATION")
AZURE_RESOURCES = ("ANTHROPIC_FOUNDRY_RESOURCE", "AZURE_RESOURCE_NAME")


def bedrock(env: Mapping[str, str]) -> list[str]:
    settings = settings_files.text_of(Path(env.get("AWS_CONFIG_FILE") or Path(env.get("HOME", "/"), ".aws/config")))
    named = [env[name] for name in AWS_REGIONS if env.get(name)]
    hosts = ["sts.amazonaws.com"]
    for region in named or ["us-east-1", *re.findall(r"(?m)^region *= *([\w-]+)", settings)]:
        hosts += [f"{service}.{region}.amazonaws.com" for service in ("bedrock-runtime", "bedrock", "sts")]
        hosts += [f"bedrock-mantle.{region}.api.aws", f"{region}.signin.aws.amazon.com"]
    for region in re.findall(r"(?m)^sso_region *= *([\w-]+)", settings):
        hosts += [f"oidc.{region}.amazonaws.com", f"portal.sso.{region}.amazonaws.com"]
    return hosts


def vertex(env: Mapping[str, str]) -> list[str]:
    hosts = [f"{service}.googleapis.com" for service in ("aiplatform", "oauth2", "sts", "iamcredentials")]
    regions = [value for name, value in env.items() if GOOGLE_REGIONS.fullmatch(name) and value]
    for region in regions or ["us-east5", "us-central1"]:
        if region != "global":
            hosts.append(
                f"{region}-aiplatform.googleapis.com" if "-" in region else f"aiplatform.{region}.rep.googleapis.com"
            )
    if env.get("GOOGLE_APPLICATION_CREDENTIALS"):
        # Google's older libraries exchange a service account's key there.
        hosts.append("www.googleapis.com")
    return hosts


def azure(env: Mapping[str, str]) -> list[str]:
    domains = ("services.ai.azure.com", "openai.azure.com")
    own = [f"{env[name]}.{domain}" for name in AZURE_RESOURCES if env.get(name) for domain in domains]
    return [*own, "login.microsoftonline.com"]
