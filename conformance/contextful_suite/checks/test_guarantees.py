"""Each guarantee on each path and in each state, as `fixtures/guarantees.yaml` lists them.

A function here says which clause its cases judge. The model says what each must return.
"""

import pytest

from contextful_suite import advisory, duckdb_dialect, needs, requirement
from contextful_suite.guarantees import table
from contextful_suite.guarantees.scene import scene_name
from contextful_suite.guarantees.trials import Trials

guarantee = pytest.mark.guarantee


def cases_of(config):
    return table.load().triples if config.option.thorough else table.load().pairs


def marks_of(case):
    source = table.load().advisory_source(case)
    dialect = [duckdb_dialect] * case.path.is_duckdb
    return [needs(*case.needs), *dialect, *([advisory(source)] if source else [])]


def pytest_generate_tests(metafunc):
    mark = metafunc.definition.get_closest_marker("guarantee")
    paths = mark.kwargs.get("on")
    cases = [
        case
        for case in cases_of(metafunc.config)
        if case.guarantee.name in mark.args
        if paths is None or not {case.path.name, *case.path.tags}.isdisjoint(paths)
    ]
    # One world's cases stay together, so that its servers stay up. An erasure may restart them.
    cases.sort(key=lambda case: (scene_name(case), case.state.change == "erasure"))
    metafunc.parametrize("case", [pytest.param(c, id=str(c), marks=marks_of(c)) for c in cases])


@pytest.fixture(scope="session")
def trials(worlds, pytestconfig):
    return Trials(worlds, table.load(), cases_of(pytestconfig))


@requirement("read.guard.honest-select")
@guarantee("every-row", on=["sql", "model", "engine-error"])
def test_a_statement_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.as-of-join.per-row-bound")
@guarantee("every-row", on=["asof"])
def test_an_as_of_join_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.register.ledger-relation")
@guarantee("every-row", on=["ledger"])
def test_a_ledger_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("authority.grant.template-tables")
@guarantee("every-row", on=["templates"])
def test_a_template_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.register.file-preview-target")
@guarantee("every-row", on=["preview"])
def test_a_preview_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.register.describe-payload")
@guarantee("every-row", on=["description", "table-listing"])
def test_a_description_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.reference.available-verdict")
@guarantee("every-row", on=["reference"])
def test_a_citation_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.register.file-listing")
@guarantee("every-row", on=["file-listing"])
def test_the_file_listing_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.lineage.call")
@guarantee("every-row", on=["lineage"])
def test_lineage_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.subscribe.commit-order")
@guarantee("every-row", on=["subscription"])
def test_a_subscription_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.retrieve.ranked-call")
@guarantee("every-row", on=["window", "several-arms", "reranker"])
def test_a_search_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.retrieve.sidecar-generates-candidates")
@guarantee("every-row", on=["sidecar"])
def test_a_sidecar_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.recall.keyed")
@guarantee("every-row", on=["recall"])
def test_recall_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.resolve-entity.card-claims")
@guarantee("every-row", on=["card"])
def test_a_card_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.traverse.enforced-edges")
@guarantee("every-row", on=["walk"])
def test_a_walk_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.recall.ranked-arm")
@guarantee("every-row", on=["ranked-recall"])
def test_ranked_recall_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.resolve-entity.graph-index")
@guarantee("every-row", on=["views"])
def test_a_view_of_edges_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("read.register.per-request-admission")
@guarantee("every-row", on=["http", "admission", "run-stream", "health"])
def test_a_listener_shows_an_unrestricted_caller_everything(trials, case):
    trials.run(case)


@requirement("authority.filter-rows.default-deny")
@guarantee("grant")
def test_a_table_outside_the_grants_is_closed(trials, case):
    trials.run(case)


@requirement("authority.grant.tenant-scope")
@guarantee("tenant-scope")
def test_a_tenant_sees_only_its_own_rows(trials, case):
    trials.run(case)


@requirement("authority.compose.complete-mediation")
@guarantee("row-policy")
def test_a_row_policy_hides_its_rows(trials, case):
    trials.run(case)


@requirement("authority.mask.drop")
@guarantee("mask-drop")
def test_a_dropped_column_is_empty(trials, case):
    trials.run(case)


@requirement("authority.mask.hash-width")
@guarantee("mask-hash")
def test_a_hashed_column_holds_digests(trials, case):
    trials.run(case)


@requirement("authority.mask.token-width")
@guarantee("mask-tokenize")
def test_a_tokenized_column_holds_tokens(trials, case):
    trials.run(case)


@requirement("authority.mask.strategies")
@guarantee("mask-truncate", "mask-bucket", "mask-range", "mask-combine")
def test_a_generalized_column_holds_its_strategys_result(trials, case):
    trials.run(case)


@requirement("authority.mask.row-class")
@guarantee("mask-by-row")
def test_each_rows_class_chooses_its_mask(trials, case):
    trials.run(case)


@requirement("read.reference.index-visibility#2")
@guarantee("masked-citation", on=["reference"])
def test_a_masked_row_is_never_called_available(trials, case):
    trials.run(case)


@requirement("read.recall.evidence-unresolved")
@guarantee("masked-citation", on=["memory"])
def test_a_claim_that_cites_a_masked_row_is_hidden(trials, case):
    trials.run(case)


@requirement("authority.place.excluded-row")
@guarantee("table-zone")
def test_a_table_is_empty_outside_its_zones(trials, case):
    trials.run(case)


@requirement("authority.place.excluded-cell")
@guarantee("column-zone")
def test_a_column_is_null_outside_its_zones(trials, case):
    trials.run(case)


@requirement("authority.compose.conjunctive-narrowing")
@guarantee("all-restrictions", "scope-and-policy")
def test_a_scope_a_row_policy_and_a_mask_hold_together(trials, case):
    trials.run(case)


@requirement("disclosure.erase.atomic-publication#1,2")
@guarantee("erasure")
def test_an_erased_row_is_gone(trials, case):
    trials.run(case)


@requirement("read.horizon.inherited-bound")
@guarantee("horizon")
def test_nothing_comes_from_beyond_the_horizon(trials, case):
    trials.run(case)


@requirement("store.bound-time.as-of")
@guarantee("as-of")
def test_as_of_shows_only_what_had_been_committed(trials, case):
    trials.run(case)


@requirement("store.bound-time.valid-as-of")
@guarantee("valid-as-of")
def test_valid_as_of_shows_only_what_was_true(trials, case):
    trials.run(case)


@requirement("store.available-time.available-as-of")
@guarantee("available-as-of")
def test_available_as_of_shows_only_what_had_been_published(trials, case):
    trials.run(case)


@requirement("store.available-time.vintage-rows#2")
@guarantee("vintage-first")
def test_the_first_vintage_shows_only_first_releases(trials, case):
    trials.run(case)


@requirement("read.recall.evidence-unresolved")
@guarantee("evidence-gate")
def test_a_claim_with_one_unreadable_citation_is_hidden(trials, case):
    trials.run(case)


@requirement("read.retrieve.unsatisfiable-arm-drops")
@guarantee("filter-text", "filter-false", "filter-zero")
def test_a_filter_keeps_only_matching_rows(trials, case):
    trials.run(case)


@requirement("read.retrieve.kinds")
@guarantee("kinds")
def test_kinds_keeps_only_those_kinds(trials, case):
    trials.run(case)


@requirement("store.declare.dedup-view")
@guarantee("one-row-per-key")
def test_a_superseded_row_is_gone(trials, case):
    trials.run(case)


@requirement("read.retrieve.row-key-dedup")
@guarantee("one-row-per-content")
def test_of_equal_contents_only_the_latest_is_found(trials, case):
    trials.run(case)


@requirement("read.guard.honest-select")
@guarantee("statement-order")
def test_rows_come_as_the_statement_orders_them(trials, case):
    trials.run(case)


@requirement("read.rank.fusion")
@guarantee("ranked-order")
def test_the_nearest_row_comes_first(trials, case):
    trials.run(case)


@requirement("read.recall.keyed-order")
@guarantee("recall-order")
def test_recalled_claims_come_by_tier_and_then_by_date(trials, case):
    trials.run(case)


@requirement("read.recall.tier-order")
@guarantee("tier-order")
def test_ranked_claims_come_by_tier(trials, case):
    trials.run(case)


@requirement("read.respond.row-ceiling")
@guarantee("grant-ceiling", "table-ceiling", "request-ceiling")
def test_a_row_ceiling_cuts_the_answer(trials, case):
    trials.run(case)


@requirement("authority.verify.effect-boundary")
@guarantee("expiry", "expiry-bearer", "expiry-bound", "expiry-child")
def test_an_expired_credential_reads_nothing(trials, case):
    trials.run(case)


@requirement("authority.revoke.revoked")
@guarantee("revocation", "revocation-bearer", "revocation-bound")
def test_a_revoked_credential_reads_nothing(trials, case):
    trials.run(case)


@requirement("authority.revoke.denylist")
@guarantee("revocation-child")
def test_a_child_ends_with_its_revoked_parent(trials, case):
    trials.run(case)


@requirement("authority.revoke.epoch")
@guarantee("epoch-bearer", "epoch-bound")
def test_a_raised_epoch_ends_a_credential(trials, case):
    trials.run(case)
