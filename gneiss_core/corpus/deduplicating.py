"""What `gneiss dedup` does to a shard."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import pyarrow as pa
from pydantic import BaseModel

from gneiss_core.base.kernels import Offsets
from gneiss_core.base.storage import Record
from gneiss_core.corpus.byte_tokenizer import ByteTokenizer
from gneiss_core.corpus.field_replacement import replace_column_texts, replace_json_members, replace_json_text
from gneiss_core.corpus.passages import Passage, PassageCounts, rank_passages
from gneiss_core.corpus.planning import TASK_BYTES
from gneiss_core.corpus.receipts import Order, Receipt
from gneiss_core.corpus.repeats import UNCOVERED_TEXT_ERROR, RepeatRemover, Tokenized, Volume, tokenized
from gneiss_core.corpus.shards import Draft
from gneiss_core.documents.columns import OTHER_FIELDS
from gneiss_core.documents.formats.prose import Split
from gneiss_core.documents.layout import FieldPath
from gneiss_core.documents.problems import Problem, Unreadable
from gneiss_core.documents.reader import Batch
from gneiss_core.documents.tables import EncodingOption, ReadOptions

DOCUMENTS, LOST = "documents", "repeated_characters"


class DedupOrder(Order):
    kind = "record of a dedup run"

    length: int
    tokenizer: str  # its fingerprint
    text_column: tuple[str, ...]
    split: Split
    encoding: EncodingOption = None


class DedupReceipt(Receipt):
    before: Volume
    after: Volume
    changed_documents: int | None = None  # None in a checkpoint from a release that did not count them
    passages: list[Passage]


class DedupShard(BaseModel):
    input: str
    files: list[str]
    before: Volume
    after: Volume
    unreadable: Unreadable


class DedupReport(Record):
    kind = "dedup report"

    length: int
    tokenizer: str
    tokenizer_fingerprint: str
    before: Volume
    after: Volume
    changed_documents: int | None = None
    passages: list[Passage]
    notes: list[str]
    shards: list[DedupShard]


@dataclass(frozen=True)
class Deduplicating:
    order: DedupOrder
    tokenizer: ByteTokenizer
    receipt_type = DedupReceipt

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(self.order.text_column, self.order.split, self.order.encoding, keep_lines=True)

    def run(self, drafts: Sequence[Draft], pool: Executor, workers: int) -> Iterator[DedupReceipt]:
        def tokenize(batch: Batch) -> tuple[Batch, Tokenized]:
            return batch, tokenized(batch.texts, self.tokenizer)

        for draft in drafts:
            remover, batches = RepeatRemover(self.tokenizer, self.order.length), draft.batches()
            is_alone = workers == 1 or draft.shard.source.size < TASK_BYTES
            tokenized_batches = map(tokenize, batches) if is_alone else pool.map(tokenize, batches, buffersize=workers)
            for batch, tokens in tokenized_batches:
                if not tokens.is_covered.all():
                    for line in batch.lines[~tokens.is_covered].tolist():
                        draft.reader.record_lost_rows(Problem(message=UNCOVERED_TEXT_ERROR, file=batch.file, line=line))
                    if not tokens.is_covered.any():
                        continue
                    batch, tokens = tokenize(batch.filter(tokens.is_covered))
                texts, lost = remover.remove(tokens)
                if batch.raw_lines is None:
                    draft.write(DOCUMENTS, batch, with_texts(batch.table, batch.text_path or (), texts, lost))
                else:
                    draft.writer(DOCUMENTS, batch).write_lines(_edit_lines(batch, texts, lost))
            yield DedupReceipt(
                **draft.finish(),
                before=remover.before,
                after=remover.after,
                changed_documents=remover.changed_document_count,
                passages=rank_passages(remover.passages),
            )

    def concluding_notes(self, receipts: Sequence[DedupReceipt]) -> list[str]:
        return []

    def report(self, receipts: Sequence[DedupReceipt], notes: list[str]) -> DedupReport:
        changed_counts = [receipt.changed_documents for receipt in receipts]
        passages = PassageCounts()
        for passage in (passage for receipt in receipts for passage in receipt.passages):
            passages[passage.start, passage.characters] += passage.times
        return DedupReport(
            length=self.order.length,
            tokenizer=self.tokenizer.name,
            tokenizer_fingerprint=self.order.tokenizer,
            before=sum((receipt.before for receipt in receipts), Volume()),
            after=sum((receipt.after for receipt in receipts), Volume()),
            changed_documents=None if None in changed_counts else sum(filter(None, changed_counts)),
            passages=rank_passages(passages),
            notes=notes,
            shards=[
                DedupShard(input=r.input, files=list(r.files), before=r.before, after=r.after, unreadable=r.unreadable)
                for r in receipts
            ],
        )


def with_texts(table: pa.Table, path: FieldPath, texts: Mapping[int, str], lost: Offsets) -> pa.Table:
    """With these rows' texts put in their place, in the column's own type."""
    if texts:
        index = table.column_names.index(path[0])
        values = replace_column_texts(table.column(index).combine_chunks(), path[1:], texts)
        table = table.set_column(index, table.field(index), values)
    return (table.drop_columns(LOST) if LOST in table.column_names else table).append_column(LOST, pa.array(lost))


def _edit_lines(batch: Batch, texts: Mapping[int, str], removed_counts: Offsets) -> Iterator[bytes]:
    """Yield each raw line with its new text and its LOST field. All other bytes are copied."""
    key = LOST.encode()
    may_have_key = not {LOST, OTHER_FIELDS}.isdisjoint(batch.table.column_names)
    for row, (line, removed_count) in enumerate(zip(batch.raw_lines or (), removed_counts.tolist(), strict=True)):
        if not (content := line.rstrip()).endswith(b"}"):  # A bare string is read as the field "text".
            line = b'{"text":%s}%s' % (content, line[len(content) :])
        if row in texts:
            line = replace_json_text(line.decode(), batch.text_path or (), texts[row]).encode()
        if may_have_key and (edited_line := replace_json_members(line.decode(), LOST, str(removed_count))):
            yield edited_line.encode()
        else:
            members, _, line_ending = line.rpartition(b"}")
            yield b'%s,"%s":%d}%s' % (members, key, removed_count, line_ending)
