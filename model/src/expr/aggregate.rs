//! Splits a computation's outputs into aggregate calls and expressions over their results.

use super::bind::{Binder, case};
use super::cast::cast;
use super::term::{Aggregate, Term};
use super::typed::{MAX_PRECISION, Typed};
use super::{Expression, Result, parse, stack};
use crate::plan::{AggregateCall, AggregateFunction};
use crate::schema::{Column, ColumnType, Schema};

#[derive(Debug, Clone)]
pub struct CompiledAggregates {
    /// No two have the same name.
    pub calls: Vec<AggregateCall>,
    /// The leading columns, then one for each call.
    pub result_schema: Schema,
    /// Over `result_schema`: one for each output.
    pub columns: Vec<Expression>,
}

/// Compiles `outputs`, each a name and its SQL. `leading` has the keys, then the window's bounds.
/// An error comes with the name of its output.
pub fn compile_aggregates(
    outputs: &[(String, String)],
    input: &Schema,
    leading: &Schema,
) -> Result<CompiledAggregates, (String, String)> {
    let mut calls = Vec::new();
    let mut columns = Vec::new();
    for (name, text) in outputs {
        let compiled = stack::compile(|| {
            let mut binder = Binder::with_calls(leading, Calls { input, found: &mut calls });
            let typed = binder.bind(&parse::parse(text)?)?;
            Expression::new(text, typed, binder.into_columns())
        });
        columns.push(compiled.map_err(|error| (name.clone(), error))?);
    }
    let mut result_schema = leading.clone();
    result_schema.columns.extend(calls.iter().map(|c| Column::new(&c.name, c.result.clone())));
    Ok(CompiledAggregates { calls, result_schema, columns })
}

pub struct Calls<'a> {
    pub input: &'a Schema,
    found: &'a mut Vec<AggregateCall>,
}

impl Calls<'_> {
    /// The call's index, name and type. Calls that are spelled alike share one accumulator.
    pub fn add(&mut self, aggregate: &Aggregate) -> Result<(usize, String, ColumnType)> {
        let name = aggregate.to_string();
        let index = self.found.iter().position(|call| call.name == name);
        let index = index.unwrap_or(self.found.len());
        if index == self.found.len() {
            self.found.push(compile(aggregate, name.clone(), self.input)?);
        }
        Ok((index, name, self.found[index].result.clone()))
    }
}

fn compile(aggregate: &Aggregate, name: String, input: &Schema) -> Result<AggregateCall> {
    let function = aggregate.function;
    if aggregate.argument.is_none() && aggregate.filter.is_none() {
        return Ok(AggregateCall { name, function, argument: None, result: ColumnType::Int64 });
    }
    let mut binder = Binder::new(input);
    let term = aggregate.argument.as_ref().unwrap_or(&Term::Bool(true));
    let value = binder.bind(term)?;
    let (ty, result) = types(function, value.column_type()?)?;
    let mut value = cast(value, &ty)?;
    if let Some(filter) = &aggregate.filter {
        value = case(vec![binder.bind(filter)?, value, Typed::null()])?;
    }
    let argument = Expression::new(&term.to_string(), value, binder.into_columns())?;
    Ok(AggregateCall { name, function, argument: Some((argument, ty)), result })
}

/// The type that the accumulator is given, and that of its result.
fn types(function: AggregateFunction, argument: ColumnType) -> Result<(ColumnType, ColumnType)> {
    use AggregateFunction::{Avg, Count, CountDistinct, Max, Min, Sum};
    use ColumnType::{Decimal, Float64, Int32, Int64, Json, List, Struct, UInt64};
    let result = match (function, &argument) {
        (Sum | Avg, Int32) => return types(function, Int64),
        (Sum, Int64 | UInt64 | Float64) => argument.clone(),
        (Sum, Decimal { scale, .. }) => Decimal { precision: MAX_PRECISION, scale: *scale },
        (Avg, Int64 | UInt64 | Float64 | Decimal { .. }) => Float64,
        (Sum | Avg, _) => return Err(format!("sum and avg need a number, not {argument}")),
        (CountDistinct, List(_) | Struct(_)) => {
            return Err(format!("count(distinct) cannot take {argument}"));
        }
        (Count | CountDistinct, _) => Int64,
        (Min | Max, List(_) | Struct(_) | Json) => {
            return Err(format!("min and max cannot take {argument}"));
        }
        (Min | Max, _) => argument.clone(),
    };
    Ok((argument, result))
}
