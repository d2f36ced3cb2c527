//! What Kafka Connect's schemas say about values that JSON alone leaves open.

use serde::Deserialize;
use tailrace_model::schema::TimestampUnit::{self, Microseconds, Milliseconds, Nanoseconds};

/// A struct of a scale and an unscaled value.
pub const VARIABLE_DECIMAL: &str = "io.debezium.data.VariableScaleDecimal";

/// Connect's name for a type, Avro's, and what its numbers count.
const TIMES: [(&str, &str, Type); 10] = [
    ("io.debezium.time.Date", "date", Type::Date),
    ("io.debezium.time.Time", "time-millis", Type::TimeOfDay(Milliseconds)),
    ("io.debezium.time.MicroTime", "time-micros", Type::TimeOfDay(Microseconds)),
    ("io.debezium.time.NanoTime", "time-nanos", Type::TimeOfDay(Nanoseconds)),
    ("io.debezium.time.Timestamp", "local-timestamp-millis", Type::Time(Milliseconds)),
    ("io.debezium.time.MicroTimestamp", "local-timestamp-micros", Type::Time(Microseconds)),
    ("io.debezium.time.NanoTimestamp", "local-timestamp-nanos", Type::Time(Nanoseconds)),
    ("org.apache.kafka.connect.data.Date", "date", Type::Date),
    ("org.apache.kafka.connect.data.Time", "time-millis", Type::TimeOfDay(Milliseconds)),
    ("org.apache.kafka.connect.data.Timestamp", "timestamp-millis", Type::Time(Milliseconds)),
];

/// The Avro logical type that means the same as a Connect type.
pub fn logical_type(name: &str) -> Option<&'static str> {
    TIMES.into_iter().find(|(connect, ..)| *connect == name).map(|(_, avro, _)| avro)
}

#[derive(Clone)]
pub enum Type {
    /// No schema has told, so the column's type must.
    Unknown,
    Plain,
    Bytes,
    /// With this scale, unless the value has its own.
    Decimal(i64),
    Date,
    Time(TimestampUnit),
    TimeOfDay(TimestampUnit),
    List(Box<Type>),
    Struct(Vec<(String, Type)>),
}

#[derive(Deserialize)]
struct Described {
    #[serde(rename = "type")]
    base: String,
    name: Option<String>,
    field: Option<String>,
    fields: Option<Vec<Described>>,
    items: Option<Box<Described>>,
    parameters: Option<Parameters>,
}

#[derive(Deserialize)]
struct Parameters {
    scale: Option<String>,
}

impl Type {
    pub fn parse(schema: &[u8]) -> Result<Self, String> {
        Self::of(serde_json::from_slice(schema).map_err(|error| error.to_string())?)
    }

    fn of(described: Described) -> Result<Self, String> {
        let Described { base, name, fields, items, parameters, .. } = described;
        let name = name.unwrap_or_default();
        if let Some((.., time)) = TIMES.into_iter().find(|(connect, ..)| *connect == name) {
            return Ok(time);
        }
        Ok(match (name.as_str(), fields, items) {
            (VARIABLE_DECIMAL, ..) => Self::Decimal(0),
            ("org.apache.kafka.connect.data.Decimal", ..) => {
                let scale = parameters.and_then(|given| given.scale?.parse().ok());
                Self::Decimal(scale.ok_or("a decimal has no scale")?)
            }
            (_, Some(fields), _) => {
                let field = |mut field: Described| {
                    Ok((field.field.take().unwrap_or_default(), Self::of(field)?))
                };
                Self::Struct(fields.into_iter().map(field).collect::<Result<_, String>>()?)
            }
            (.., Some(items)) => Self::List(Box::new(Self::of(*items)?)),
            _ if base == "bytes" => Self::Bytes,
            _ => Self::Plain,
        })
    }

    /// `place` is where the member stands in its object, and so usually in the schema.
    pub fn member(&self, place: usize, name: &str) -> &Self {
        let Self::Struct(fields) = self else { return self.item() };
        let found = fields.get(place).into_iter().chain(fields).find(|(field, _)| field == name);
        found.map_or(&Self::Plain, |(_, ty)| ty)
    }

    pub fn item(&self) -> &Self {
        match self {
            Self::List(item) => item,
            Self::Unknown => self,
            _ => &Self::Plain,
        }
    }
}
