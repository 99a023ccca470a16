"""The peer of the Tune page: its count and two charts in plain Streamlit, pandas and Altair."""

import os

import altair as alt
import numpy as np
import pandas as pd
import streamlit as st

STOPS = [float(f"{digits}e{power}") for power in range(-6, -1) for digits in (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)]


@st.cache_resource
def load() -> pd.DataFrame:
    return pd.read_parquet(os.environ["SIGNALS"]).rename(columns=lambda name: name.removeprefix("gneiss_"))


rows = load()
threshold = st.select_slider("DCLM", STOPS, 0.002)
key = (rows[["technology", "science", "medical", "education"]] > 0.5).any(axis=1)
rate = rows["tokens_per_char"]
readable = (rows["eflaw"] < np.where(key, 70, 30)) | np.where(key, rate.between(0.1, 0.5), rate.between(0.22, 0.28))
kept = ((rows["dclm"] > threshold) | (rows["quality"] > 0.03)) & readable
st.container(key="headline").header(f"{kept.sum():,} documents, {rows['tokens'][kept].sum():,} tokens")

marker = alt.Chart(pd.DataFrame({"at": [np.log10(threshold)]})).encode(x="at:Q", text="at:Q")
bars = rows.groupby(
    [(np.log10(rows["dclm"]).clip(lower=-5) * 10).round().div(10).rename("at"), kept.rename("kept")]
).size()
histogram = alt.Chart(bars.reset_index(name="documents")).mark_bar().encode(x="at:Q", y="documents:Q", color="kept:N")
st.container(key="distribution").altair_chart(histogram + marker.mark_rule() + marker.mark_text(), height=235)

rank = np.where(rows["quality"] > 0.03, len(STOPS), np.searchsorted(STOPS, rows["dclm"]))
totals = (
    rows[readable].groupby(rank[readable])["tokens"].agg(["size", "sum"]).reindex(range(len(STOPS) + 1), fill_value=0)
)
curve = (totals[::-1].cumsum()[::-1][1:] / [len(rows), rows["tokens"].sum()]).assign(at=np.log10(STOPS)).melt("at")
lines = alt.Chart(curve).mark_line().encode(x="at:Q", y="value:Q", color="variable:N", tooltip=["at", "value"])
st.container(key="sweep").altair_chart(lines + marker.mark_rule() + marker.mark_text(), height=275)
