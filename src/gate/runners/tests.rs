//! The samples are the output of real runners on small projects, some of whose tests print misleading lines.

use proptest::prelude::*;

use super::*;
use crate::mutations::fuzz;

macro_rules! samples {
    ($($name:literal => $expected:expr,)*) => { [$(($name, include_str!(concat!("samples/", $name)), $expected)),*] };
}

const CARGO_LIB: &str = "+calc (src/lib.rs)::tests::adds; !calc (src/lib.rs)::tests::breaks; \
    +calc (src/lib.rs)::tests::overflows; -calc (src/lib.rs)::tests::waits";
const PYTEST_FAILURES: &str = "!tests/test_calc.py::test_breaks; !tests/test_text.py::TestText::test_teardown";

fn samples() -> [(&'static str, &'static str, String); 16] {
    let pytest = |waits| {
        format!(
            "+tests/test_calc.py::test_adds; !tests/test_calc.py::test_breaks; {waits}\
            +tests/test_calc.py::test_words[[x] y]; +tests/test_calc.py::test_words[a - b]; \
            !tests/test_text.py::TestText::test_teardown; +tests/test_text.py::TestText::test_upper"
        )
    };
    samples! {
        "cargo.txt" => format!("+calc (doc)::src/lib.rs - add; {CARGO_LIB}; +tests/api.rs::noisy; calc (doc)::src/lib.rs - add 2/0/0"),
        "cargo-fail-fast.txt" => format!("{CARGO_LIB}; Partial"),
        "cargo-quiet.txt" => "!tests::breaks; cargo test 5/1/0".into(),
        "nextest.txt" => "+calc::api::noisy; +calc::tests::adds; !calc::tests::breaks; +calc::tests::overflows".into(),
        "go.txt" => "!shop/broken; !shop/calc; !shop/calc::TestTable; !shop/calc::TestTable/bad_one; +shop/text; Partial".into(),
        "go-verbose.txt" => "!shop/broken; +shop/calc::TestAdds; !shop/calc::TestTable; !shop/calc::TestTable/bad_one; \
            +shop/calc::TestTable/same; -shop/calc::TestWaits; +shop/text::TestAdds; shop/calc::TestTable/same 2/0/0; \
            Partial".into(),
        "go-json.txt" => "!shop/broken; +shop/text::TestAdds; Partial".into(),
        "pytest.txt" => format!("{PYTEST_FAILURES}; tests/test_calc.py 3/1/0; tests/test_text.py 2/0/0"),
        "pytest-quiet.txt" => format!("{PYTEST_FAILURES}; pytest 5/1/0"),
        "pytest-verbose.txt" => pytest("-tests/test_calc.py::test_waits; "),
        "pytest-summary.txt" => pytest(""),
        "unittest.txt" => "!test_calc.Calc::test_breaks; unittest 2/1/0".into(),
        "unittest-verbose.txt" => "+test_calc.Calc::test_adds; !test_calc.Calc::test_breaks; +test_calc.Calc::test_noisy; \
            -test_calc.Calc::test_waits".into(),
        "node-tap.txt" => r"!calc; +calc::adds \# one; !calc::breaks; +same; -waits; same 2/0/0".into(),
        "node-spec.txt" => "!calc; +calc::adds # one; !calc::breaks; +same; -waits; same 2/0/0".into(),
        "prove.txt" => "!t/bad.t; +t/good.t; -t/skip.t; prove 4/0/0".into(),
    }
}

fn read_with(chunks: &[&[u8]], junit: &Path) -> Report {
    let mut reader = Reader::new(Path::new("/project"));
    chunks.iter().for_each(|chunk| reader.feed(chunk));
    reader.finish("check", junit)
}

fn read(output: &str) -> Report {
    read_with(&[output.as_bytes()], Path::new(""))
}

/// Tests as `+passed`, `-skipped` and `!failed`, then counts as `passed/skipped/failed`, then the reach.
fn digest(report: &Report) -> String {
    let tests = report.tests.iter().map(|(name, &state)| format!("{}{name}", ["+", "~", "-", "!"][state as usize]));
    let counts = report.counts.iter().map(|(name, n)| format!("{name} {}/{}/{}", n.passed, n.skipped, n.failed));
    let reach = (report.reach != Reach::Whole).then(|| format!("{:?}", report.reach));
    tests.chain(counts).chain(reach).collect::<Vec<_>>().join("; ")
}

#[test]
fn real_output_is_read_with_any_line_ending_and_in_colour() {
    for (name, output, expected) in samples() {
        assert_eq!(digest(&read(output)), expected, "{name}");
        assert_eq!(digest(&read(&output.replace('\n', "\x1b[0m\r\n\x1b[1m"))), expected, "{name}");
    }
}

#[test]
fn one_check_can_start_any_two_runners() {
    for ((first, one, _), (second, other, _)) in samples().iter().flat_map(|a| samples().map(|b| (a.clone(), b))) {
        let expected = read(one).total().plus(read(other).total());
        assert_eq!(read(&format!("{one}{other}")).total(), expected, "{first}, then {second}");
    }
}

#[test]
fn the_excerpt_has_failures_and_no_passes() {
    let output = read(include_str!("samples/go-verbose.txt")).output;
    assert!(output.contains("got 2, want 3") && !output.contains("PASS:") && !output.contains("=== RUN"), "{output}");
    let output = read(include_str!("samples/go-json.txt")).output;
    assert!(output.contains("\nbroken/b_test.go:3:28: undefined: nope\n"), "{output}");
}

#[test]
fn short_forms() {
    for (output, expected) in [
        (
            "running 2 tests\nok - a\nnot ok - b # TODO later\nok\nok then\nok 3\nok 4 c in 12ms",
            "+a; -b; +c; TAP 1/0/0",
        ),
        ("ok 1 - /project/a.js at 0x7f3a5c001e20 is 0xff\nBail out!", "+a.js at 0x is 0xff; Partial"),
        ("running 2 tests\ntest a ... ok\nerror: test failed, to rerun pass `--lib`", "+a; !cargo test; Partial"),
        (
            "     Running tests/own.rs (target/own-1a)\nerror: test failed, to rerun pass `--test own`",
            "!tests/own.rs; Partial",
        ),
        ("error: could not compile `calc` (lib) due to 1 previous error", "NoBuild"),
        ("============ no tests ran in 0.01s ============", "NoTests"),
        (
            "Test Suites: 1 failed, 1 total\nTests:       1 failed, 2 skipped, 3 passed, 6 total",
            "Jest 3/2/1; test files 0/0/1",
        ),
        ("      Tests  1 failed | 3 passed (4)", "Vitest 3/0/1"),
        ("  ✔ slow (52ms)\n\n  3 passing (60ms)\n  1 failing", "Mocha 3/0/1"),
        ("Built 3 files in 0.20s\nLoading ... ok\nERROR: see (docs)", ""),
    ] {
        assert_eq!(digest(&read(output)), expected);
    }
}

#[test]
fn junit_replaces_the_output_unless_it_is_broken() {
    let dir = tempfile::tempdir().unwrap();
    let with = |xml: &str| {
        std::fs::write(dir.path().join("a.xml"), xml).unwrap();
        read_with(&[b"ok 1 - printed\n"], dir.path())
    };
    let report = with(include_str!("samples/pytest.xml"));
    assert_eq!(report.total(), Tally { passed: 4, skipped: 1, failed: 2 });
    assert_eq!(report.tests["tests.test_calc::test_breaks"], TestState::Failed);
    let data = format!(
        "\u{feff}<testsuite name='s'><testcase name='a'><![CDATA[{}]]></testcase></testsuite>",
        "<a>".repeat(500)
    );
    assert_eq!(digest(&with(&data)), "+s::a");
    for broken in ["<testsuite><testcase", &"<a>".repeat(100_000)] {
        let report = with(broken);
        assert_eq!(digest(&report), "+printed");
        assert!(report.output.contains("$AIDD_JUNIT is ignored"));
    }
}

#[test]
fn a_huge_line_is_cut() {
    let report = read(&format!("{}\nok 1 - next", "é ".repeat(1 << 20)));
    assert!(report.output.len() < 2000 && report.tests.contains_key("next"));
}

proptest! {
    #![proptest_config(crate::mutations::seeded())]

    #[test]
    fn chunk_boundaries_change_nothing(sample in 0..samples().len(), size in 1..200usize) {
        let output = samples()[sample].1;
        let chunks: Vec<_> = output.as_bytes().chunks(size).collect();
        prop_assert_eq!(read_with(&chunks, Path::new("")), read(output));
    }
}

#[test]
fn garbled_output_is_survived() {
    fuzz(&samples().map(|sample| sample.1), |output| {
        let report = read(output);
        assert!(crate::gate::regressions(&report, &report).is_empty());
    });
}

#[test]
fn garbled_junit_is_survived() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fuzz(&[include_str!("samples/pytest.xml")], |xml| {
        std::fs::write(&file, xml).unwrap();
        let report = read_with(&[], file.path());
        assert!(crate::gate::regressions(&report, &report).is_empty());
    });
}
