//! What the comparison with a real PostgreSQL in the end-to-end suite cannot cover: refusals, limits and masking.

use walrace_event::{Column, Encoding, Value};

use super::{Expression, Secrets};
use crate::tests::column;

/// Name, type and value. All travel as text, as domains do.
const ROW: [(&str, &str, &str); 8] = [
    ("id", "integer", "7"),
    ("email", "character varying(40)", "Ann@Example.org"),
    ("Price", "numeric(8,2)", "19.90"),
    ("born", "date", "0044-03-15 BC"),
    ("doc", "json", r#"{"n": 9007199254740993.10, "o": { "a" :1}}"#),
    ("mood", "public.mood", "glad"),
    ("tags", "text[]", "{a,NULL}"),
    ("host", "inet", "10.0.0.1"),
];

fn run(text: &str) -> String {
    let columns = ROW.map(|(name, ty, _)| Column { encoding: Encoding::String, ..column(0, name, ty) });
    let secrets = Secrets::from([("KEY".into(), "Jefe".into())]);
    let program = match Expression::parse(text).and_then(|parsed| parsed.compile(&columns.each_ref(), &[], &secrets)) {
        Ok(program) => program,
        Err(error) => return format!("refused: {error}; {}", error.help.as_deref().unwrap_or("")),
    };
    assert!(!format!("{program:?}").contains("Jefe"));
    match program.evaluate(&ROW.map(|(.., value)| Value::Text(value.into()))) {
        Ok(value) => format!("{} :: {}", value.to_text().as_deref().unwrap_or("NULL"), program.type_name()),
        Err(error) => format!("failed: {error}"),
    }
}

/// Each line is an expression, `=>`, and how its outcome starts.
#[track_caller]
fn check(cases: &str) {
    for case in cases.lines().filter(|line| !line.trim().is_empty()) {
        let (text, expected) = case.rsplit_once(" => ").unwrap();
        let outcome = run(text);
        assert!(outcome.starts_with(expected), "{:.200} gave {outcome}", case.trim());
    }
}

#[test]
fn values_are_exact_and_typed() {
    check(
        r#"
        ID => 7 :: integer
        "Price" => 19.90 :: numeric(8,2)
        "Price" / 3 => 6.6333333333333333 :: numeric
        ("Price" * id)::numeric(5,1) => 139.3 :: numeric(5,1)
        -2147483648 => -2147483648 :: integer
        1e23::float8::text => 9.999999999999999e+22 :: text
        born + interval '43 years 10 months' => 0001-01-15 00:00:00 :: timestamp without time zone
        doc ->> 'n' => 9007199254740993.10 :: text
        doc -> 'o' => { "a" :1} :: json
        mood = 'glad' => t :: boolean
        coalesce(tags, '{}') => {a,NULL} :: text[]
        host::text => 10.0.0.1/32 :: text
        NULL => NULL :: text"#,
    );
}

#[test]
fn masking_hides_values() {
    // The first is test case 2 of RFC 4231.
    check(
        "
        hmac_sha256('what do ya want for nothing?', secret('KEY')) => 5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843
        sha256('abc') => ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad :: text
        redact(email, 1, 4) => A**********.org :: text
        redact('åb', 1, 1) => ** :: text
        redact(email, -1, 0) => failed: redact cannot keep
        secret('KEY') => refused: secret('NAME') may only be the key
        hmac_sha256(secret('KEY'), secret('KEY')) => refused: secret('NAME') may only be the key
        hmac_sha256(email, 'key') => refused: the key of hmac_sha256 must be
        hmac_sha256(email, secret(email)) => refused: the key of hmac_sha256 must be
        hmac_sha256(email, secret('OTHER')) => refused: the secret OTHER is not set",
    );
}

#[test]
fn mistakes_are_refused_with_advice() {
    check(
        r#"
        emial => refused: there is no column "emial"; did you mean `email`?
        price => refused: there is no column "price"; did you mean `"Price"`?
        lowr(email) => refused: there is no function lowr in mappings; did you mean `lower`?
        lower(email, 1) => refused: lower takes 1 argument, not 2
        lower(id) => refused: there is no function lower(integer); cast the arguments to fit lower(text)
        id = email => refused: cannot compare integer with character varying
        id = 'x' => refused: 'x': invalid input for an integer
        id id => refused: syntax error
        now() => refused: now is not allowed
        current_date => refused: current_date is not allowed
        born < 'today' => refused: 'today': a time that depends on the clock
        (SELECT 1) => refused: `(SELECT 1)` is not supported
        mood < 'sad' => refused: values of type public.mood cannot be ordered
        tags || 'b' => refused: the operator text[] || unknown is not supported
        email ~ email => refused: a regular expression must be constant
        email ~ '(a)\1' => refused: regular expression '(a)\1': back-references
        email ~ repeat('\w', 30000) => refused: regular expression '\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w\w': it has more than 100 classes
        email ~* repeat('[ -\U0010ffff]', 4000) => refused: regular expression '[ -\U0010ffff][ -\U0010ffff][ -\U0010ffff][ -\U0010ffff][ -\': it has more than 100 classes
        1 / 0 => refused: division by zero
        email::int => failed: invalid input for an integer"#,
    );
}

#[test]
fn limits_hold_on_an_ordinary_stack() {
    let nested = |open: &str, close: &str, depth| format!("{}id{}", open.repeat(depth), close.repeat(depth));
    let too_deep = "refused: an expression may nest at most 100";
    for (text, outcome) in [
        (nested("abs(", ")", 99), "7"),
        (nested("CASE WHEN true THEN ", " END", 99), "7"),
        (nested("", "+1", 99), "106"),
        (format!("{}true", "id=1 OR ".repeat(2000)), "t"),
        (nested("", "+1", 8000), too_deep),
        (nested("(", ")", 8000), too_deep),
        (nested("cast(", "", 40), "refused"),
        (nested("position(", "", 40), "refused"),
        (nested("CASE WHEN ", "", 40), "refused"),
        (nested("", "+1", 9000), "refused: an expression may be at most 16384 bytes"),
        (nested("(", " BETWEEN 1 AND 2)::int", 30), "refused: an expression may take at most"),
        ("repeat(email, 2000000000)".into(), "failed: the text that an expression builds"),
        ("1e131071 * (id + 3)".into(), "failed: value overflows numeric format"),
    ] {
        check(&format!("{text} => {outcome}"));
    }
}

#[test]
fn names_are_listed_once() {
    let parsed = Expression::parse(r#"A || a || "A" || hmac_sha256(b, secret('K'))"#).unwrap();
    assert_eq!(parsed.columns(), ["a", "A", "b"]);
    assert_eq!(parsed.secrets(), ["K"]);
}
