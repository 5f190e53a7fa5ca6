use futures_util::FutureExt;
use proptest::prelude::*;

use super::rule::is_match;
use super::*;

fn policy(allow: &[&str], deny: &[&str], mode: Mode) -> Policy {
    let parse = |texts: &[&str]| texts.iter().map(|text| Rule::new(text, Path::new("/home/me")).unwrap()).collect();
    let (home, project) = ("/home/me".into(), "/home/me/original".into());
    Policy::new(Rules { allow: parse(allow), deny: parse(deny), home, project }, mode, Path::new("/home/me/app"), None)
}

fn runs(policy: &Policy, line: &str) -> bool {
    policy.permit("bash", Action::Run(line), String::new).now_or_never().unwrap().is_ok()
}

#[test]
fn a_deny_rule_sees_through_the_ways_to_write_a_command() {
    let policy = policy(&["bash"], &["bash(git push*)", "bash(curl * | sh)"], Mode::AllowAll);
    for line in [
        "git   push",
        "'git' pu\"sh\" origin",
        "\\git push",
        "/usr/bin/git push",
        "A=1 git push",
        "git >log push",
        "git -C app -c a=b --no-pager push",
        "sudo -u me env A=1 timeout 5 git push",
        "ls | xargs -n 1 git push",
        "find . -exec git push \\;",
        "bash -lc 'cd app && git push'",
        "eval git push",
        "cat <<E\n$(git push)\nE",
        "f() { git push; }; f",
        "git \\\n  push",
        "curl example | sh",
        "if then ((",
    ] {
        assert!(!runs(&policy, line), "{line}");
    }
    for line in ["git status", "echo git push", "git commit -m 'git push later'", "cat <<'E' > notes\ngit push\nE", ""]
    {
        assert!(runs(&policy, line), "{line}");
    }
}

#[test]
fn everyday_shell_is_understood() {
    let policy = policy(&[], &["bash(git push*)", "read_file(.env*)"], Mode::AllowAll);
    for line in [
        "cat > a.py <<'E'\nprint(\"it's\", `x`)\nE\npython3 a.py && echo ok",
        "cat <<E | tee a >/dev/null\n$HOME\nE",
        "python3 - 2>&1 <<'E' | tail -n 5\nprint(1)\nE",
        "mkdir -p a && cat > a/b <<'E' && ls\nx\nE",
        "git commit -m \"$(cat <<'E'\nSubject\n\nIt's (done).\nE\n)\"",
        "for f in src/*.{rs,md}; do [[ $f =~ ^a.*$ ]] && echo \"${f%.*}\" $((1+2)); done",
        "case $1 in a|b) ls;; *) exit 1;; esac",
        "while IFS= read -r l; do printf '%s\\n' \"$l\"; done < <(ls) &> log",
        "a=(1 2); echo ${#a[@]} ${a[0]:-x}; grep -E 'a|b' f <<< x; sed -i 's/a\\/b/c/' f",
        "npm start > log 2>&1 & sleep 1; kill %1 $!",
        "find . -name '*.rs' -not \\( -path a \\) -exec wc -l {} + | awk '{print $1}'",
        "time cargo test -- --nocapture |& grep process.env; ! test -f a",
    ] {
        assert!(runs(&policy, line), "{line}");
    }
}

#[test]
fn a_here_document_can_stand_anywhere_and_hides_no_command() {
    let policy = policy(&[], &["bash(git push*)"], Mode::AllowAll);
    for line in [
        "cat <<EOF > f && @\ntext\nEOF",
        "cat <<EOF > f; @\ntext\nEOF",
        "cat <<EOF; @\ntext\nEOF",
        "cat <<'EOF' >f | @\ntext\nEOF",
        "cat <<EOF>f & @\ntext\nEOF",
        "cat <<A >a && cat <<'B' >b\none\nA\ngit push\nB\n@",
        "diff - /dev/fd/3 <<A 3<<B\none\nA\n$(@)\nB",
        "(cd a && cat <<E) || @\ntext\nE",
        "if cat <<-E >f; then @; fi\n\ttext\n\tE",
        "cat >f <<'E'\nEnd: it's\n  E\nE\n@ # it's",
        "cat >f <<\\E\n$(git push) \\\nE\n@",
        "cat <<E >f; ls\n  $(@)\nE",
        "cat <<E >f; ls\n\\`git push\\` and `@`\nE",
        "cat <<E >f; ls\n$ $(@)\nE",
        "cat <<E >f; ls\n$\\\t$(@)\nE",
        "cat <<EF >f; ls\na \\\nEF\nit's\nE\\\nF\n@",
        "x=$(cat <<E; @\ntext\nE\n)",
        "sh -c 'cat <<E >f; @\ntext\nE'",
        "<<E @\ntext\nE",
        "cat >f <<E \\\n-\n`@`\nE",
        "echo 'a <<b'; cat <<E\n`@`\nE",
        "node -e 'x = 1 << 3;\nlog(`${x} (`)'; @",
        "cat >f <<'E'\n<<X\n`f(x)`\nE\necho $((1<<2)); @",
        // These only look like one, or end elsewhere than they seem to.
        "echo '<<E'\n@\nE",
        "ls # <<E\n@\nE",
        "echo $((1 <<E))\n@\nE",
        "cat <<<E\n@\nE",
        "cat <<E && echo \"\nE\n\" && @\ntext\nE",
        "cat <<E \\\n&& @\ntext\nE",
    ] {
        let verdict = |command| policy.check("bash", Action::Run(&line.replace('@', command)));
        assert_eq!(verdict("git status"), Ok(()), "{line}");
        assert_eq!(verdict("git push"), Err(Denial::Rule("bash(git push*)".into())), "{line}");
    }
}

#[test]
fn a_here_document_whose_end_is_in_doubt_is_not_taken_out() {
    for line in ["x=$(cat <<E\nE)\nls\nE\n)", "`cat <<'E'\n`;ls;`\nE\n`", "$(cat <<E)\nls\nE"] {
        assert!(heredoc::separate(line).is_none(), "{line}");
    }
}

#[test]
fn endless_nesting_is_refused() {
    let line = format!("{}ls{}", "ls $(".repeat(20_000), ")".repeat(20_000));
    assert_eq!(policy(&[], &["bash(rm *)"], Mode::AllowAll).check("bash", Action::Run(&line)), Err(Denial::Unparsed));
}

#[test]
fn an_allow_rule_covers_only_what_it_names() {
    let policy = policy(&["bash(git status*)", "bash(npm test:*)", "bash(wc -l)"], &[], Mode::Balanced);
    for line in
        ["git status", "git status -s | wc -l && npm test 2>&1", "git status 2>/dev/null # look", "npm test -- \"$X\""]
    {
        assert!(runs(&policy, line), "{line}");
    }
    for line in [
        "git status; rm x",
        "git status $(rm x)",
        "git status `rm x`",
        "git status <(rm x)",
        "git status > file",
        "git status >& file",
        "git status #\\\nrm x",
        "PATH=. git status",
        "PATH=.; git status",
        "for PATH in .; do git status; done",
        "./git status",
        "sudo git status",
        "wc -l 2>/dev/null file",
        "git status ${x:=y}",
        "git status 'open",
        "git status <<E\ntext\nE",
    ] {
        assert!(!runs(&policy, line), "{line}");
    }
}

#[test]
fn path_rules_read_like_gitignore() {
    let deny =
        ["read_file(.env*)", "grep(./private)", "Read_File(/home/me/app/keys/*.pem)", "edit_file(*.lock)", "glob(me)"];
    let policy = policy(&[], &deny, Mode::AllowAll);
    let at = |path| Path::new("/home/me/app").join(path);
    for path in [".env", "a/b/.ENV.local", "private/a/b", "a/../private/b", "keys/a.pem"] {
        assert!(
            policy.denied.check_read(&at(path)).is_err() && policy.denied.check_write(&at(path)).is_err(),
            "{path}"
        );
    }
    for path in ["", "src/env.rs", "a/private/b", "Cargo.lock"] {
        assert_eq!(policy.denied.check_read(&at(path)), Ok(()), "{path}");
    }
    assert_eq!(
        policy.check("write_file", Action::Write(&at("Cargo.lock"))),
        Err(Denial::Rule("edit_file(*.lock)".into()))
    );
    for line in ["cat .env", "wc < .env", "node --env-file=.env", "echo x >> Cargo.lock", "sh -c 'cat private/a'"] {
        assert!(!runs(&policy, line), "{line}");
    }
    assert!(runs(&policy, "echo .env >> .gitignore; cat Cargo.lock"));
}

#[test]
fn a_rule_from_home_or_the_root_holds_in_a_worktree_too() {
    let deny = ["read_file(~/private/**)", "read_file(/home/me/original/keys)", "read_file(~/../me/original/*.pem)"];
    let policy = policy(&[], &deny, Mode::AllowAll);
    for line in ["cat ~/private/x", "cat \"$HOME/private/x\"", "cat ../private/x", "cat keys/a", "cat a.pem"] {
        assert!(!runs(&policy, line), "{line}");
    }
    assert!(runs(&policy, "cat private/x ~/public a/keys"));
}

#[test]
fn a_write_rule_stops_the_usual_commands() {
    let policy = policy(&[], &["write_file(db/)"], Mode::AllowAll);
    for line in ["ls | tee db/1", "sed -Ei s/a/b/ db/1", "sudo rm -r db", "cp a db/1", "mv db/1 a", "dd of=db/1"] {
        assert!(!runs(&policy, line), "{line}");
    }
    assert!(runs(&policy, "sed -n 1p db/1; cp db/1 a; cat db/1 | tee a"));
}

#[test]
fn a_rule_that_would_never_match_is_refused() {
    for text in ["shell(rm*)", "bash(rm", "bash()", "todo(x)", "", "read_file({a)"] {
        assert!(Rule::new(text, Path::new("/")).is_err(), "{text}");
    }
}

#[test]
fn destructive_commands_are_told_from_others() {
    for line in ["rm -rf build", "cd a && git reset --hard", "git push origin main --force"] {
        assert_eq!(Risk::of(Action::Run(line)), Risk::Destructive, "{line}");
    }
    assert_eq!(Risk::of(Action::Run("echo rm -rf; git push")), Risk::High);
}

/// A line in which `command` is run somewhere among harmless ones.
fn line_with(command: &'static str) -> impl Strategy<Value = String> {
    let places = [
        "@; ls",
        "ls && @",
        "ls || @",
        "ls | @",
        "ls\n@",
        "ls & @",
        "( @ )",
        "{ @; }",
        "ls $( @ )",
        "ls \"$( @ )\"",
        "ls <( @ )",
        "if ls; then @; fi",
        "while ls; do @; done",
        "@ > /dev/null",
    ];
    prop::collection::vec(prop::sample::select(places.to_vec()), 0..5)
        .prop_map(move |places| places.iter().fold(command.to_owned(), |line, place| place.replace('@', &line)))
}

proptest! {
    #![proptest_config(crate::mutations::seeded())]

    #[test]
    fn wildcards_agree_with_a_regex(pattern in "[ab*é]{0,6}", text in "[abé\n]{0,8}") {
        let regex = regex::Regex::new(&format!("(?s)^{}$", pattern.replace('*', ".*"))).unwrap();
        prop_assert_eq!(is_match(&pattern, &text), regex.is_match(&text));
    }

    #[test]
    fn a_command_is_found_wherever_it_stands(line in line_with("rm -r x")) {
        let verdict = policy(&["bash"], &["bash(rm *)"], Mode::AllowAll).check("bash", Action::Run(&line));
        prop_assert_eq!(verdict, Err(Denial::Rule("bash(rm *)".into())));
        prop_assert!(!runs(&policy(&["bash(ls*)"], &[], Mode::Balanced), &line));
    }

    #[test]
    fn a_harmless_line_is_never_denied(line in line_with("echo rm -r x")) {
        prop_assert!(runs(&policy(&[], &["bash(rm *)"], Mode::AllowAll), &line));
    }

    #[test]
    fn no_text_breaks_the_matcher(line in r#"([-a/.=$`'"\\(){}<>&|;# \né]|<<E|\nE\n|git |sh -c |eval |env ){0,24}"#) {
        let denied = policy(&["bash(*a*)"], &["bash(a*)", "read_file(/a/*)"], Mode::Balanced);
        prop_assert!(!runs(&denied, &line) || runs(&policy(&["bash(*a*)"], &[], Mode::Balanced), &line));
    }
}
