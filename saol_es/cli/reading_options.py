"""The options that say how a source is read: a panel's title, and each option's type and help."""

READING: dict[str, tuple[str, dict[str, tuple[type, str]]]] = {
    "roles": (
        "Columns, remembered by the log",
        {
            "outcome": (str, "The outcome's column (default: y)."),
            "time": (str, "The time's column (default: time, date, timestamp or ds), or two, like DAY,HOUR."),
            "issued": (str, "The column of when each forecast was issued (default: issued or cutoff)."),
            "known": (str, "The column of when each outcome became known (default: known)."),
            "lead": (str, "With only one of those two times: the column of how far ahead a forecast looks."),
            "lead_unit": (str, "What that column counts: min, h, d, w or mo."),
            "fold": (str, "With no issue times: the column of folds, each issued at once (default: fold)."),
            "id": (str, "The column that identifies a round (default: id)."),
            "stream": (str, "The columns that name streams, which learn apart, like A,B (default: stream)."),
            "series": (str, "The columns that name series, which learn together (default: unique_id)."),
            "columns": (str, "The experts or features, like A,B (default: all other columns)."),
            "ignore": (str, "Columns to leave out, like A,B."),
            "model": (str, "In a table with a row for each model: the column of its name."),
            "value": (str, "In such a table: the column of its forecast."),
            "level": (str, "In such a table: the column of the quantile's level, like 0.05."),
            "decision": (str, "The column, or the model, of decisions that another system issued."),
            "propensity": (str, "For bandit: the column of those decisions' probabilities."),
            "missing": (list[str], "What stands for a missing number, like -999. May be given again."),
        },
    ),
    "dialect": (
        "How the source is written",
        {
            "format": (str, "csv, jsonl, parquet, arrow or xlsx."),
            "sheet": (str, "The sheet of a workbook that has several."),
            "encoding": (str, "The text's encoding (default: UTF-8)."),
            "delimiter": (str, "The separator of cells, such as ; or tab."),
            "decimal": (str, "The decimal mark: . or ,"),
            "skip_rows": (int, "The number of lines above the header."),
            "date_order": (str, "dmy, mdy or ymd, for dates like 01/02/2024."),
            "date_format": (str, "A strptime format, with %q for a quarter."),
            "time_unit": (str, "For times that are numbers: d, s, ms, us, ns or excel."),
            "first_hour": (int, "0 or 1: the number of a day's first hour, in a column of hours."),
            "timezone": (str, "The zone of times that name none (default: as last given, or UTC)."),
            "repeated_hour": (str, "first or second, for a lone time in an hour that the clock repeats."),
        },
    ),
}
