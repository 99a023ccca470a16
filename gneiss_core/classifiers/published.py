"""Where models are published on the hub."""

from contextlib import suppress
from typing import NamedTuple, Self

from gneiss_core.base.errors import GneissError
from gneiss_core.base.hub_client import HUB_PREFIX


class Published(NamedTuple):
    repository: str
    file: str
    revision: str | None = None

    @classmethod
    def parse_uri(cls, uri: str) -> Self:
        from huggingface_hub import parse_hf_uri

        with suppress(ValueError):
            parsed = parse_hf_uri(uri)
            segments = parsed.path_in_repo.split("/")
            if parsed.type == "model" and not {"", ".", ".."} & set(segments) and "\\" not in uri:
                return cls(parsed.id, parsed.path_in_repo, parsed.revision)
        raise GneissError(
            f"A model on the hub is named like {HUB_PREFIX}owner/repository/model.bin, "
            f"or {HUB_PREFIX}owner/repository@revision/model.bin."
        )

    @property
    def url(self) -> str:
        from huggingface_hub import hf_hub_url

        return hf_hub_url(self.repository, self.file, revision=self.revision)

    def __str__(self) -> str:
        return f"{self.repository}@{self.revision}/{self.file}" if self.revision else f"{self.repository}/{self.file}"


OFFICIAL_CLASSIFIERS = {
    "dclm": Published("mlfoundations/fasttext-oh-eli5", "openhermes_reddit_eli5_vs_rw_v2_bigram_200k_train.bin"),
    "quality": Published("ibm-granite/GneissWeb.Quality_annotator", "fasttext_gneissweb_quality_annotator.bin"),
    "technology": Published("ibm-granite/GneissWeb.Tech_classifier", "fasttext_technology_computing.bin"),
    "science": Published("ibm-granite/GneissWeb.Sci_classifier", "fasttext_science.bin"),
    "medical": Published("ibm-granite/GneissWeb.Med_classifier", "fasttext_medical.bin"),
    "education": Published("ibm-granite/GneissWeb.Edu_classifier", "fasttext_education.bin"),
}

# StarCoder's own repository is gated, so two models that reuse its tokenizer are asked first.
TOKENIZER_SOURCES = (
    Published("ibm-granite/granite-3b-code-base-2k", "tokenizer.json"),
    Published("smallcloudai/Refact-1_6-base", "tokenizer.json"),
    Published("bigcode/starcoder", "tokenizer.json"),
)
# The SHA-256 of StarCoder's merges, a pair a line, and its count for a text that tests how it splits digits and spaces.
STARCODER_MERGES = "da302fc35c8c328471559ef6cba43496da6a050d2b7575ea633888611b2d0ac8"
STARCODER_PROBE = ("In 2025, 1,234 pages weren't   kept.\n\n    café", 23)
