"""The owner claim: a store's identity, signed into a credential."""

from contextful_ref.base.errors import Refusal
from contextful_ref.manifest.project import Project
from contextful_ref.store.identity import store_identity


def claimable(project: Project) -> str:
    identity = _identity(project)
    if identity is None:
        # spec: store.init.identity-invalid
        raise Refusal("StoreIdentityInvalid", f"project `{project.name}` has no store; run `init`")
    return identity


def check_claim(claimed: str | None, project: Project) -> None:
    # spec: surface.package.owner-flag
    if claimed is None or claimed != _identity(project):
        raise Refusal(
            "OwnerCredentialInvalid", "--owner needs a token from `mint --owner` for this store"
        )


def _identity(project: Project) -> str | None:
    # Asking for the identity of an absent store would create one.
    return store_identity(project.store_root) if project.store_root.is_dir() else None
