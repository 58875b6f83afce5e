"""The question as a vector for each arm: the caller's own, or one from the table's embedder."""

from functools import cache
from typing import Any

import msgspec
import numpy as np

from contextful_ref.base.arrays import Vectors, unit
from contextful_ref.base.errors import InvalidArguments
from contextful_ref.inference.embedders import embed
from contextful_ref.manifest.blocks import NamedModel
from contextful_ref.manifest.project import Project
from contextful_ref.retrieval.arm import Arm
from contextful_ref.retrieval.question import Question


def query_vectors(
    project: Project, question: Question, arms: list[Arm], report: dict[str, Any]
) -> list[Vectors | None]:
    numbers = question.embedding
    if numbers is None:
        return _embedded(project, question.text, arms, report)
    try:
        numbers = msgspec.convert(numbers, list[float])
    except msgspec.ValidationError:
        raise InvalidArguments("`query_embedding` must be a list of numbers") from None
    if question.embedding_model is not None:
        for arm in arms:
            arm.check_model(question.embedding_model)
    return [_if_directed(unit(np.array(numbers, np.float64)))] * len(arms)


def _embedded(
    project: Project, query: str, arms: list[Arm], report: dict[str, Any]
) -> list[Vectors | None]:
    @cache
    def embedded(embedder: NamedModel, model: str) -> Vectors | None:
        return _if_directed(embed(project, embedder, model, [query])[0])

    def vector_for(arm: Arm) -> Vectors | None:
        embedder, checkpoint = arm.embedder, arm.checkpoint
        if embedder is None or arm.roles.vector is None or not query.strip():
            return None
        model = checkpoint.model if checkpoint else embedder.model
        arm.check_model(model)
        build = checkpoint.build if checkpoint else embedder.model
        report.setdefault("embedder", {"name": embedder.name, "build": build})
        # spec: read.embed.learned-embedder, read.embed.default-embedder-reach
        return embedded(embedder, model)

    return [vector_for(arm) for arm in arms]


def _if_directed(vector: Vectors) -> Vectors | None:
    return vector if len(vector) and np.isfinite(vector).all() else None
