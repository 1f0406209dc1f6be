//! Reads TDS values.

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use tiberius::time::{DateTime2, Time};
use tiberius::{ColumnData, ColumnType};

use crate::rows::Cell;

const YEAR_1: DateTime = date(1, 1, 1).at(0, 0, 0, 0);
const YEAR_1900: DateTime = date(1900, 1, 1).at(0, 0, 0, 0);

pub fn cell<'a>(data: &'a ColumnData<'_>, column: ColumnType) -> Cell<'a> {
    let text = |text: String| Cell::Text(text.into());
    let cell = match data {
        ColumnData::U8(value) => value.map(|it| Cell::Integer(it.into())),
        ColumnData::I16(value) => value.map(|it| Cell::Integer(it.into())),
        ColumnData::I32(value) => value.map(|it| Cell::Integer(it.into())),
        ColumnData::I64(value) => value.map(Cell::Integer),
        // By way of its digits, or 0.1 would become 0.10000000149.
        ColumnData::F32(value) => value.and_then(|it| it.to_string().parse().ok()).map(Cell::Float),
        ColumnData::F64(value) if matches!(column, ColumnType::Money | ColumnType::Money4) => {
            value.map(|it| text(format!("{it:.4}")))
        }
        ColumnData::F64(value) => value.map(Cell::Float),
        ColumnData::Bit(value) => value.map(Cell::Bool),
        ColumnData::String(value) => value.as_deref().map(|it| Cell::Text(it.into())),
        ColumnData::Guid(value) => value.map(|it| text(it.to_string())),
        ColumnData::Binary(value) => value.as_deref().map(Cell::Blob),
        ColumnData::Numeric(value) => value.map(|it| text(decimal(it.value(), it.scale()))),
        ColumnData::Xml(value) => value.as_deref().map(|it| text(it.to_string())),
        ColumnData::DateTime(value) => value.map(|it| {
            // It counts three-hundredths of a second, and SQL Server shows milliseconds.
            let time =
                SignedDuration::from_millis((i64::from(it.seconds_fragments()) * 10 + 1) / 3);
            text(show(YEAR_1900, days(it.days()) + time, "%F %T%.f"))
        }),
        ColumnData::SmallDateTime(value) => value.map(|it| {
            text(show(YEAR_1900, days(it.days()) + minutes(it.seconds_fragments()), "%F %T"))
        }),
        ColumnData::Date(value) => value.map(|it| text(show(YEAR_1, days(it.days()), "%F"))),
        ColumnData::Time(value) => value.map(|it| text(show(YEAR_1, time_of_day(it), "%T%.f"))),
        ColumnData::DateTime2(value) => value.map(|it| text(show(YEAR_1, age(it), "%F %T%.f"))),
        ColumnData::DateTimeOffset(value) => value.map(|it| {
            // The wire carries UTC.
            let local = show(YEAR_1, age(it.datetime2()) + minutes(it.offset()), "%F %T%.f");
            let (sign, offset) =
                (if it.offset() < 0 { '-' } else { '+' }, it.offset().unsigned_abs());
            text(format!("{local} {sign}{:02}:{:02}", offset / 60, offset % 60))
        }),
    };
    cell.unwrap_or(Cell::Null)
}

fn decimal(value: i128, scale: u8) -> String {
    let scale = usize::from(scale);
    let digits = format!("{:0width$}", value.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let (sign, point) = (if value < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" });
    format!("{sign}{whole}{point}{fraction}")
}

fn days(count: impl Into<i64>) -> SignedDuration {
    SignedDuration::from_hours(count.into() * 24)
}

fn minutes(count: impl Into<i64>) -> SignedDuration {
    SignedDuration::from_mins(count.into())
}

fn time_of_day(time: Time) -> SignedDuration {
    let tick = 10_u64.pow(9_u32.saturating_sub(time.scale().into()));
    SignedDuration::from_nanos(time.increments().saturating_mul(tick).try_into().unwrap_or(0))
}

fn age(moment: DateTime2) -> SignedDuration {
    days(moment.date().days()) + time_of_day(moment.time())
}

fn show(epoch: DateTime, since: SignedDuration, format: &str) -> String {
    epoch.saturating_add(since).strftime(format).to_string()
}

#[cfg(test)]
mod tests {
    use tiberius::numeric::Numeric;
    use tiberius::time::{self, Date, DateTimeOffset, SmallDateTime};

    use super::*;

    #[test]
    fn decimals_and_dates_read_as_sql_server_prints_them() {
        // 2024-02-29 is day 738,944 after 0001-01-01 and day 45,349 after 1900-01-01.
        let moment = DateTime2::new(Date::new(738_944), Time::new(36_001_234_567, 7));
        let number =
            |value, scale| ColumnData::Numeric(Some(Numeric::new_with_scale(value, scale)));
        let cases = [
            (number(-5, 2), "-0.05"),
            (number(10_i128.pow(37) + 1, 0), "10000000000000000000000000000000000001"),
            (number(1_500, 3), "1.500"),
            (ColumnData::F64(Some(19.99)), "19.9900"),
            (ColumnData::Date(Some(Date::new(3_652_058))), "9999-12-31"),
            (ColumnData::Time(Some(Time::new(86_399, 0))), "23:59:59"),
            (ColumnData::DateTime(Some(time::DateTime::new(45_349, 2))), "2024-02-29 00:00:00.007"),
            (ColumnData::DateTime(Some(time::DateTime::new(-53_690, 0))), "1753-01-01 00:00:00"),
            (
                ColumnData::SmallDateTime(Some(SmallDateTime::new(45_349, 61))),
                "2024-02-29 01:01:00",
            ),
            (ColumnData::DateTime2(Some(moment)), "2024-02-29 01:00:00.1234567"),
            (
                ColumnData::DateTimeOffset(Some(DateTimeOffset::new(moment, -210))),
                "2024-02-28 21:30:00.1234567 -03:30",
            ),
        ];
        for (data, expected) in cases {
            assert_eq!(cell(&data, ColumnType::Money), Cell::Text(expected.into()));
        }
        assert_eq!(cell(&ColumnData::F32(Some(0.1)), ColumnType::Float4), Cell::Float(0.1));
        assert_eq!(cell(&ColumnData::Guid(None), ColumnType::Guid), Cell::Null);
    }
}
