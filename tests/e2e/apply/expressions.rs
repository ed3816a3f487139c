//! Random well-typed expressions give the same values, types and failures in Walrace as in PostgreSQL.

use fastrand::Rng;
use walrace_event::{Column, Encoding, Value};
use walrace_tests::{Rig, Stack};
use walrace_transform::{Expression, Secrets};

const EXPRESSIONS: usize = 5000;
const ROWS: usize = 30;

/// Name, type, and awkward values between bars.
#[rustfmt::skip]
const COLUMNS: &[(&str, &str, &str)] = &[
    ("b", "boolean", "t|f"),
    ("s", "smallint", "0|1|-1|2|3|-3|7|12"),
    ("h", "smallint", "0|-1|5|32767|-32768"),
    ("i", "integer", "0|1|-1|42|-9999|10000|2147483647|-2147483648"),
    ("l", "bigint", "0|-1|3|9007199254740993|9223372036854775807|-9223372036854775808"),
    ("n", "numeric", "0|0.000|1|-2.5|0.5|0.00001234|9999.9999|1e40|123456789012345678901234.5678|NaN|Infinity|-Infinity"),
    ("p", "numeric(8,2)", "0|19.9|-0.05|999999.99|3|NaN"),
    ("r", "real", "0|0.1|-2.5|1234567|3e38|1e-40|NaN|Infinity"),
    ("f", "double precision", "0|-0|0.1|2.5|-3.5|1e15|1e23|1e-5|1e308|5e-324|123456.789|NaN|-Infinity"),
    ("t", "text", "|a|abc| Ab c |Ünï ßtraße|a,b,,c|ann@example.org|100%_x|aaa|line\nbreak|😀é|12| -1.50 |1e3|yes"),
    ("v", "character varying(12)", "|a|b|,|aa|abc |%a%|_b_|É"),
    ("c", "character(4)", "|a|abc|é b"),
    ("y", "bytea", r"\x|\x00ff|abc"),
    ("d", "date", "2024-02-29|2021-01-03|2018-12-31|0044-03-15 BC|0001-01-01|0001-12-31 BC|5874897-12-31|infinity|-infinity"),
    ("ts", "timestamp without time zone", "2024-01-31 23:59:59.9995|1999-12-31 12:00:00.5|0101-06-01 01:02:03 BC|200000-01-01|1969-12-31 23:59:59.000001|infinity"),
    ("tz", "timestamp with time zone", "2024-02-29 00:00+00|2000-01-01 01:30+05:30|0001-01-01 00:00+02|12345-06-07 08:09:10.11-08|-infinity"),
    ("j", "json", r#"{"a": true, "n":1e2, "a" :{ "b" : [null,2.50, {}]} }| [1, "é\n\"]", [2] ,null] |"s"|null|{"\u0061":"\ud83d\ude00","":-0.0}"#),
    ("k", "jsonb", r#"{"a": {"b": [1, 2.50, "x"]}, "n": 9007199254740993}|[1, "é\t", [2], null]|"s"|7|null|{"a": null}"#),
    ("u", "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|00000000-0000-0000-0000-000000000000"),
    ("e", "mood", "glad|sad"),
    ("a", "text[]", "{}|{a,NULL}|{{p,q},{r,s}}"),
];

/// A symbol, its leaves, and its other forms, between semicolons. `$X` stands for anything of symbol X, in brackets,
/// and `@X` for a word of it. Every form reads a column, since PostgreSQL's planner drops parts that constants decide.
#[rustfmt::skip]
const GRAMMAR: &[(char, &str, &str)] = &[
    ('B', "b; i > 0; t < v; e = 'glad'; a IS NULL; u = 'A0EEBC999C0B4EF8BB6D6BB9BD380A11'", r"
        $B AND $B; $B OR $B; NOT $B; $B IS TRUE; $B IS NOT FALSE; $A IS NULL; $A IS NOT NULL; $B @< $B; $X @< $X;
        $X @< @n; $T @< $T; $T @< @t; $W @< $W; $W @< @w; $X IS DISTINCT FROM $X; $T IS NOT DISTINCT FROM $T;
        $X BETWEEN $X AND $X; $W NOT BETWEEN @w AND $W; $X IN (@n, @n, 1); $X NOT IN (1, NULL); $T IN (@t, @t, v);
        $T LIKE @l; $T NOT ILIKE @l; $T LIKE v; $T LIKE 'a!_%' ESCAPE '!'; $T ~ @r; $T ~* @r; $T !~ @r;
        regexp_like($T, @r, 'i'); starts_with($T, $T); $T::boolean; $I::int::boolean; y @< $T::text::bytea;
        b AND $B OR NOT b AND i + 1 * s < - l"),
    ('S', "s; s - 1; length(v)", "strpos($T, $T); position(@t IN $T); $B::int; $I::int % 9"),
    ('I', "s; h; i; l", "
        $I @+ $I; $I % $I; mod($I, 7); $I @+ 2; $I + '3'; -$I; abs($I); $X::int; $X::bigint; $X::smallint; $T::int;
        length($T); $D - $D; coalesce($I, $I); nullif($I, $I); greatest($I, $I, 0); $S"),
    ('N', "n; p; p * 1.19", "
        $N @+ $N; $N @+ $I; $I @+ 0.30; $N / $N; $N % $N; mod($I, $N); -$N; abs($N); round($N); round($N, $S);
        trunc($N, $S); round($I, 2); floor($N); ceil($N); $X::numeric; $X::numeric(10,3); $N::numeric(4);
        $T::numeric; extract(@u FROM $W); extract(@h FROM $Z); least($N, $I); nullif($I, $N); coalesce($N, 0)"),
    ('F', "f; r", "
        $F @+ $F; $F @+ $X; $X @+ $F; -$F; abs($F); round($F); trunc($F); floor($I); ceiling($F); $X::float8;
        $X::real; $T::double precision; nullif($F, $X); nullif($X, $F); greatest($X, $F)"),
    ('X', "i; n; p; f; s", "$I; $N; $F; CASE WHEN $B THEN $X ELSE $X END; CASE $I WHEN 1 THEN $X WHEN s THEN 2 END"),
    ('T', "t; t; v; c", r"
        $T || $T; $T || $X; $B || $T; $W || @t; $T || e; lower($T); upper($T); trim($T); trim(LEADING 'a ' FROM $T);
        rtrim($T, $T); btrim($T, @t); ltrim($T); substring($T FROM $S FOR $S); substr($T, $S); substring($T FOR 2);
        substring($T FROM @r); left($T, $S); right($T, $S); replace($T, $T, @t); split_part($T, $T, $S);
        split_part($T, ',', $S); lpad($T, $S, $T); rpad($T, $S); concat($A, $A); concat_ws($T, $A, NULL, $A);
        reverse($T); repeat($T, s); md5($T); md5(y); regexp_replace($T, @r, @s); regexp_replace($T, @r, @s, 'gi');
        regexp_substr($T, @r); regexp_substr($T, @r, 2, 2, 'i', 1); $A::text; $F::text; CAST($A AS varchar(3));
        $T::char(3); $J ->> @k; $J #>> @p; coalesce($T, $T, @t); nullif($T, $T); least($T, $T);
        CASE WHEN $B THEN $T WHEN $B THEN @t ELSE $T END; CASE $T WHEN @t THEN $T END"),
    ('D', "d", "$D + $S; $D - i; $S + $D; $W::date; $W::text::date; greatest($D, '2020-01-01')"),
    ('Z', "ts; tz", "
        $W + interval @i; $W - interval @i; $Z + @i; $W + @i::interval; date_trunc(@d, $W); $W::timestamp;
        $W::timestamptz; $W::timestamp(3); $Z::timestamptz(0); $W::text::timestamptz; coalesce($Z, $W)"),
    ('W', "d; ts; tz", "$D; $Z; nullif($W, $W); least($W, $W)"),
    ('J', "j; k", "$J -> @k; $J #> @p; $J::jsonb; $J::json; $J::text::jsonb; $T::json; $T::jsonb"),
    ('A', "y; u; e; a; c; p; r", "$B; $X; $T; $W; $J; coalesce(a, '{}'); CASE WHEN $B THEN e ELSE 'sad' END; sha256(y)"),
    ('<', "=; <>; <; <=; >; >=", ""),
    ('+', "+; -; *; /", ""),
    ('n', "0; 1; -1; 0.1; 2.50; 3000000000; 1e3", ""),
    ('t', "''; 'a'; 'abc'; 'b '; 'é'; ','", ""),
    ('w', "'2024-02-29'; '2000-01-01T01:30:00+05:30'; '0044-03-15 BC'; 'infinity'; '2021-01-03 12:00'", ""),
    ('l', r"'a%'; '%c'; '%b%c%'; '_'; '%\%\_x'; ''; '%'; 'ü%'; '%a_'; 'abc'", ""),
    ('r', r"'a'; '^a.*c$'; 'b*'; '(\w+)@(\w+)'; '[^a-c,]+'; '\d+'; '\s'; '\ya'; 'e.b'; '(a)(b)?'; '[[:alpha:]]{2}'; ''; '[%_.-]'; '.(?:b|,)'", ""),
    ('s', r"''; 'X'; '<\&>'; '\2\1'; '$1\\\q'", ""),
    ('u', "year; month; day; dow; isodow; doy; week; quarter; isoyear; decade; century; millennium; epoch", ""),
    ('h', "hour; minute; second; milliseconds; microseconds", ""),
    ('d', "'milliseconds'; 'second'; 'minute'; 'hour'; 'day'; 'week'; 'month'; 'quarter'; 'YEAR'; 'decade'; 'century'; 'millennium'", ""),
    ('i', "'1 month'; '1 year -2 days'; '36 hours 5 minutes'; '-13 months 1 second'; '2 weeks'; '3000 years'", ""),
    ('k', "'a'; 'b'; 'n'; ''; 0; 1; (-1); 9; s; v", ""),
    ('p', "'{}'; '{a}'; '{a,b}'; '{a,b,1}'; '{a, b, -1}'; '{2,0}'; '{0}'", ""),
];

/// Gives an expression's type, then its outcome on each row: NULL, `!` for an error, or `=` and its text.
const ORACLE: &str = "
    CREATE FUNCTION outcomes(expression text) RETURNS json LANGUAGE plpgsql AS $$
    DECLARE found text[]; one text;
    BEGIN
        EXECUTE format('CREATE TEMP VIEW probe AS SELECT id, %s AS x FROM sample', expression);
        found := ARRAY(SELECT format_type(atttypid, atttypmod) FROM pg_attribute
                       WHERE attrelid = 'probe'::regclass AND attname = 'x');
        FOR id IN 1..(SELECT count(*) FROM sample) LOOP
            BEGIN
                EXECUTE 'WITH r AS MATERIALIZED (SELECT x FROM probe WHERE id = $1)
                         SELECT CASE WHEN x IS NOT NULL THEN concat(''='', x) END FROM r' INTO one USING id;
            EXCEPTION WHEN data_exception OR feature_not_supported THEN one := '!';
            END;
            found := found || one;
        END LOOP;
        DROP VIEW probe;
        RETURN to_json(found);
    END $$;";

#[test]
fn random_expressions_agree_with_postgresql() {
    let mut rng = crate::seeded();
    let rig = Rig::on(Stack::shared(), "TEMPLATE template0 ENCODING 'UTF8' LC_COLLATE 'C' LC_CTYPE 'C.UTF-8'");
    let (session, version) = (rig.publisher.session(), rig.publisher.version());
    session.execute("SET TimeZone = UTC; SET DateStyle = ISO; SET synchronous_commit = off; SET jit = off");
    session.execute(&format!("{} {ORACLE}", sample_table(&mut rng)));
    let ask = |query: &str| serde_json::from_str::<Vec<Option<String>>>(&session.value(query).unwrap()).unwrap();

    let columns = COLUMNS.iter().map(|(name, ty, _)| column(name, ty)).collect::<Vec<_>>();
    let printed = COLUMNS.iter().map(|(name, ..)| format!("CASE WHEN {name} IS NOT NULL THEN concat({name}) END"));
    let printed = printed.collect::<Vec<_>>().join(", ");
    let rows = (1..=ROWS).map(|id| {
        let texts = ask(&format!("SELECT json_build_array({printed}) FROM sample WHERE id = {id}"));
        texts.iter().zip(&columns).map(|(text, column)| value(text.as_deref(), column.encoding)).collect::<Vec<_>>()
    });
    let rows = rows.collect::<Vec<_>>();

    let (mut differences, mut values) = (Vec::new(), 0);
    for _ in 0..EXPRESSIONS {
        let (symbol, depth) = (rng.choice("BBINNFTTTDZJA".chars().collect::<Vec<_>>()).unwrap(), rng.u32(1..=3));
        let text = generate(&mut rng, symbol, depth);
        if version < 15 && ["regexp_like", "regexp_substr"].iter().any(|newer| text.contains(newer)) {
            continue;
        }
        let expected = ask(&format!("SELECT outcomes($q${text}$q$)"));
        values += expected[1..].iter().flatten().filter(|outcome| *outcome != "!").count();
        differences
            .extend(difference(&text, &columns, &rows, &expected).map(|difference| format!("{text}\n  {difference}")));
    }
    differences.sort_by_key(String::len);
    let shortest = differences[..differences.len().min(25)].join("\n");
    assert!(differences.is_empty(), "{} expressions differ, such as\n{shortest}", differences.len());
    assert!(values > EXPRESSIONS * ROWS / 2, "most outcomes were errors or NULL, which proves little");
}

fn difference(text: &str, columns: &[Column], rows: &[Vec<Value>], expected: &[Option<String>]) -> Option<String> {
    let columns = columns.iter().collect::<Vec<_>>();
    let program = match Expression::parse(text).and_then(|parsed| parsed.compile(&columns, &[], &Secrets::new())) {
        Ok(program) => program,
        Err(error) => return Some(format!("refused: {error}")),
    };
    if expected[0].as_deref() != Some(program.type_name()) || program.encoding() != encoding(program.type_name()) {
        return Some(format!("is {}, but {:?} in PostgreSQL", program.type_name(), expected[0]));
    }
    rows.iter().zip(&expected[1..]).find_map(|(row, expected)| {
        let ours = program.evaluate(row);
        let same = match (&ours, expected.as_deref()) {
            (ours, Some("!")) => ours.is_err(),
            // The sign of a NaN means nothing.
            (Ok(Value::Double(ours)), Some("=NaN")) => ours.get().is_nan(),
            (ours, text) => *ours == Ok(value(text.map(|text| &text[1..]), program.encoding())),
        };
        (!same).then(|| {
            let inputs = program.inputs().iter().map(|&place| (&columns[place].name, row[place].to_text()));
            let ours = ours.map(|value| value.to_text());
            format!("gives {ours:?}, but {expected:?} in PostgreSQL, for {:?}", inputs.collect::<Vec<_>>())
        })
    })
}

fn generate(rng: &mut Rng, symbol: char, depth: u32) -> String {
    let (_, leaves, forms) = GRAMMAR.iter().find(|rule| rule.0 == symbol).unwrap();
    let choices = if depth == 0 { leaves } else { forms }.split(';').collect::<Vec<_>>();
    let (mut text, mut form) = (String::new(), rng.choice(choices).unwrap().trim().chars());
    while let Some(character) = form.next() {
        match character {
            '$' if symbol.is_uppercase() => {
                let depth = if rng.u8(..4) == 0 { 0 } else { depth - 1 };
                text += &format!("({})", generate(rng, form.next().unwrap(), depth));
            }
            '@' if symbol.is_uppercase() => text += &generate(rng, form.next().unwrap(), 0),
            _ => text.push(character),
        }
    }
    text
}

fn sample_table(rng: &mut Rng) -> String {
    let definitions = COLUMNS.iter().map(|(name, ty, _)| format!(", {name} {ty}")).collect::<String>();
    let mut rows = (1..=ROWS).map(|id| id.to_string()).collect::<Vec<_>>();
    for (_, _, values) in COLUMNS {
        let values = values.split('|').map(|value| format!("$q${value}$q$")).cycle().take(ROWS - 2);
        let mut values = values.chain(["NULL".into(), "NULL".into()]).collect::<Vec<_>>();
        rng.shuffle(&mut values);
        rows.iter_mut().zip(values).for_each(|(row, value)| *row += &format!(", {value}"));
    }
    format!(
        "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TABLE sample(id int{definitions});
         INSERT INTO sample VALUES ({});",
        rows.join("), (")
    )
}

fn value(text: Option<&str>, encoding: Encoding) -> Value {
    text.map_or(Value::Null, |text| encoding.parse(text.to_owned().into()).unwrap())
}

fn encoding(type_name: &str) -> Encoding {
    match type_name {
        "boolean" => Encoding::Boolean,
        "smallint" | "integer" | "bigint" => Encoding::Long,
        "real" | "double precision" => Encoding::Double,
        "bytea" => Encoding::Bytes,
        _ => Encoding::String,
    }
}

fn column(name: &str, type_name: &str) -> Column {
    Column {
        number: 0,
        name: name.into(),
        type_name: type_name.into(),
        base_type: type_name.into(),
        encoding: encoding(type_name),
        ..Column::default()
    }
}
