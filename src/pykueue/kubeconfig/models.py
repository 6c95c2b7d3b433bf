"""The fields of a kubeconfig. Those that are unknown are ignored, as kubectl ignores them."""

import base64
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from pykueue.kubeconfig.errors import KubeconfigError


def _relative_to_file(path: str, info: ValidationInfo) -> str:
    """Resolve a path against the folder of the kubeconfig that contains it."""
    return str(info.context.parent / path) if path and info.context else path


def _command(command: str, info: ValidationInfo) -> str:
    """Resolve a command with a slash like any other path. A bare name is looked up on the PATH."""
    return _relative_to_file(command, info) if "/" in command else command


FileName = Annotated[str, AfterValidator(_relative_to_file)]


class KubeconfigModel(BaseModel):
    """The base of every part of a kubeconfig: kebab-case keys, null as absent, and no repr."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        populate_by_name=True,
        hide_input_in_errors=True,
        frozen=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("must be a mapping")
        return {key: value for key, value in given.items() if value is not None}

    @classmethod
    def parse(cls, given: Any, source: str, file: Path | None = None) -> Self:
        """Validate a document, or raise a KubeconfigError that names `source` and the field.

        Relative paths in the document are resolved against the folder of `file`.
        """
        try:
            return cls.model_validate(given, context=file)
        except ValidationError as error:
            fault = error.errors()[0]
            field = ".".join(map(str, fault["loc"])) or "its content"
            cause = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
            raise KubeconfigError(f"In {source}, {field}: {cause}.") from None

    def __repr_args__(self) -> list[Any]:
        """Show no fields, to keep secrets out of tracebacks."""
        return []


class Named(KubeconfigModel):
    """An item of one of a kubeconfig's lists."""

    name: str = ""


class Extension(Named):
    """An item of a cluster's `extensions`. One of them can configure an exec plugin."""

    extension: Any = None


class ClusterInfo(KubeconfigModel):
    """A `cluster` of a kubeconfig: the server, and how to reach and verify it."""

    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: FileName = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()

    def authorities(self) -> bytes | None:
        """Return the PEM bundle of the certificate authority, or None if there is none."""
        return file_or_data(
            "certificate-authority", self.certificate_authority, self.certificate_authority_data
        )


class EnvVar(Named):
    """An environment variable for an exec plugin."""

    value: str = ""


class ExecPlugin(KubeconfigModel):
    """The `exec` of a user: a command that prints a credential."""

    api_version: str = Field("", alias="apiVersion")
    command: Annotated[str, AfterValidator(_command)] = ""
    args: tuple[str, ...] = ()
    env: tuple[EnvVar, ...] = ()
    install_hint: str = Field("", alias="installHint")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = Field(
        "IfAvailable", alias="interactiveMode"
    )


class AuthProvider(Named):
    """The `auth-provider` of a user. Only `oidc` is supported."""

    config: dict[str, str | None] = Field(default_factory=dict)


class AuthInfo(KubeconfigModel):
    """A `user` of a kubeconfig: the credentials, and whom to impersonate."""

    token: str = ""
    token_file: FileName = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: FileName = ""
    client_certificate_data: str = ""
    client_key: FileName = ""
    client_key_data: str = ""
    exec: ExecPlugin | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = Field(default_factory=dict)


class ContextInfo(KubeconfigModel):
    """A `context` of a kubeconfig, which refers to a cluster and a user by name."""

    cluster: str = ""
    user: str = ""
    namespace: str = ""


class NamedCluster(Named):
    """An item of `clusters`."""

    cluster: ClusterInfo = ClusterInfo()


class NamedUser(Named):
    """An item of `users`."""

    user: AuthInfo = AuthInfo()


class NamedContext(Named):
    """An item of `contexts`."""

    context: ContextInfo = ContextInfo()


class Kubeconfig(KubeconfigModel):
    """One kubeconfig file."""

    kind: Literal["Config"] = "Config"
    current_context: str = ""
    clusters: tuple[NamedCluster, ...] = ()
    users: tuple[NamedUser, ...] = ()
    contexts: tuple[NamedContext, ...] = ()


def file_or_data(field: str, file: str, data: str = "") -> bytes | None:
    """Return the content of a field such as `client-key`, or of its variant `client-key-data`."""
    if file and data:
        raise KubeconfigError(f"Both {field} and {field}-data are set. Keep one.")
    try:
        if file:
            return Path(file).read_bytes()
        return base64.b64decode("".join(data.split()), validate=True) or None
    except OSError as error:
        # A key that was pasted in place of its path must not be quoted.
        named = f" {file}" if len(file) < 256 and "-----" not in file else ""
        raise KubeconfigError(f"Cannot read the {field}{named}: {error.strerror}.") from None
    except ValueError:
        cause = f"{field} is not a path" if file else f"{field}-data is not base64"
        raise KubeconfigError(f"{cause}.") from None
