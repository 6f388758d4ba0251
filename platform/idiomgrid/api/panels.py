"""What a plug-in adds to a report. It is stored with the scores, so showing it runs none of the plug-in's code."""

from pydantic import BaseModel, ConfigDict, model_validator


class Panel(BaseModel):
    """A small table that the page shows with a row. Its texts are shown as they are, never as markup."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    title: str
    columns: list[str]
    rows: list[list[str | int | float]]
    note: str = ""
    """A sentence on how to read it."""

    @model_validator(mode="after")
    def _is_a_table(self) -> "Panel":
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError(f"each row of the panel {self.title!r} needs {len(self.columns)} entries")
        return self
