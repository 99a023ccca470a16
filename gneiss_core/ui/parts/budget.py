"""The Budget tab of the Tune page."""

from functools import partial

import streamlit as st

from gneiss_core.analysis.amounts import Amount, corpus_size, parse_amount, parse_share, share_of_corpus
from gneiss_core.analysis.counting import usual_unit
from gneiss_core.analysis.slices import categories, dimension_of, hardest_hit
from gneiss_core.analysis.solver import solve, usual_levers
from gneiss_core.analysis.subsets import SubsetQuery
from gneiss_core.base.errors import GneissError
from gneiss_core.base.wording import counted, exact, listed
from gneiss_core.charts.comparison import slices_chart
from gneiss_core.ensemble.setting import Setting
from gneiss_core.samples.sample import Sample
from gneiss_core.samples.sample_slice import SampleSlice
from gneiss_core.signals.catalogue import Signal
from gneiss_core.ui.parts.slicing import slice_in
from gneiss_core.ui.session import state
from gneiss_core.ui.widgets import actions, glossary
from gneiss_core.ui.widgets.callbacks import remembered
from gneiss_core.ui.widgets.drawing import DocumentLink, draw_with_documents
from gneiss_core.ui.widgets.escaping import literal
from gneiss_core.ui.widgets.messages import show_error

WHOLE, EACH, FLOOR = "of the whole", "within each", "at least a share of every"


def budget_tab(sample: Sample, setting: Setting) -> None:
    """If `sample` is a slice, so is the budget, and `setting` has that slice's thresholds."""
    used, own_slice = setting.used_thresholds, slice_in(sample)
    ways: list[tuple[str, Signal | None]] = [(WHOLE, None)]
    ways += [(way, category) for way in (EACH, FLOOR) for category in categories(sample).values() if not own_slice]
    # The button stands above the answer, whose height would move it from under the pointer.
    with (inputs := st.container(horizontal=True, vertical_alignment="bottom")):
        usual = f"40% of {usual_unit(sample)}"
        text = st.text_input("Keep", usual, help=glossary.BUDGET, width=160, **remembered("budget"))
        way, category = ways[0]
        if ways[1:]:
            way, category = st.selectbox(
                "How",
                ways,
                format_func=lambda one: f"{one[0]} {one[1].title}" if one[1] else one[0],
                width=250,
                key="budget_way",
                persist_state="session",
            )
        floor = st.text_input("At least", "5%", width=80, **remembered("floor")) if way == FLOOR else None
        moved = st.multiselect(
            "By moving",
            used,
            format_func=lambda name: used[name].title,
            placeholder=listed([used[name].title for name in usual_levers(setting)]),
            help="Several move at equal quantiles, so each fails as many documents as the others.",
            key="levers",
            persist_state="session",
        )
    with st.container(border=True, key="solution"):
        solved = _solution(sample, setting, text, tuple(moved), category, floor)
    with inputs:
        actions.button("Apply", partial(_apply, setting, solved, own_slice), "apply_budget", type="primary")


def _apply(current: Setting, solved: Setting | None, own_slice: tuple[Signal, str] | None) -> None:
    if solved is None:
        state.notify("Nothing was applied.")
    elif own_slice:
        state.tune({name: t for name, t in solved.thresholds.items() if t != current.thresholds[name]}, own_slice)
    else:
        state.edit(lambda _: solved)


def _solution(
    sample: Sample, setting: Setting, text: str, moved: tuple[str, ...], category: Signal | None, floor: str | None
) -> Setting | None:
    try:
        budget = parse_amount(text, state.unit(sample))
        if slice_in(sample) and not budget.is_share:
            raise GneissError(f"A slice's budget is a share, such as 40% of {budget.unit}, and not {budget}.")
        share = share_of_corpus(budget, sample, state.corpus())
        if share > 1:
            corpus = Amount(budget.number / share, budget.unit)
            st.info(f"{budget} is more than the whole corpus of {corpus}. Give its real size under Scale to a corpus.")
            return None
        solution = solve(
            sample, setting, share, budget.unit, moved, category, None if floor is None else parse_share(floor)
        )
    except GneissError as error:
        show_error(error)
        return None
    solved, notes = solution.setting, list(solution.notes)
    if solution.shortfall:
        st.warning(literal(f"Keeping {budget} is out of reach. {solution.shortfall}"), icon=":material/block:")
    words = "The setting in use keeps" if solved == setting else "These thresholds keep"
    values = [
        f"{setting.definitions[name].title} {exact(solved.thresholds[name])} (now {exact(setting.thresholds[name])})"
        for name in solution.moved
    ]
    own = f", and their own for {counted(len(solved.slices.thresholds), 'slice')}" if solved.slices else ""
    scope = f" in {literal(sample.value)}" if isinstance(sample, SampleSlice) else ""
    st.markdown(f"{words} **:blue[{solution.share:.2%}] of {budget.unit}{scope}**: {literal(listed(values))}{own}.")
    if setting.slices and not solved.by_slice(setting.slices.category):
        notes.append(f"They replace the thresholds by {setting.slices.category.title}.")
    if not budget.is_share:
        corpus = corpus_size(sample, state.corpus())
        notes.append(f"The budget is {budget} from a corpus of {corpus}. Set another size under Scale to a corpus.")
    if notes:
        st.caption(literal(" ".join(notes)))
    if not scope and len(hit := hardest_hit(sample, solved, budget.unit, [dimension_of(category)] if category else [])):
        st.markdown("**They hit these slices hardest**")
        named = hit.assign(title=hit["dimension"] + ": " + hit["title"])
        listing_setting = solved if solved == setting else solved.changed(name=f"The solution for {budget}")
        links = {
            index: DocumentLink(title, SubsetQuery("slice", row_id, f"{dimension_id} {budget.unit}", listing_setting))
            for index, (title, row_id, dimension_id) in enumerate(named[["title", "id", "dimension_id"]].to_numpy())
        }
        draw_with_documents(
            slices_chart(named, solution.share, budget.unit), "The slices that keep least", "hardest", links
        )
    return solved
