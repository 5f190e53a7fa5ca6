//! The five real agent CLIs, driven by the `aidd` binary against a scripted model. See `docs/backends.md`.

#![cfg(target_os = "linux")]

mod cases;
mod stage;

/// A module of tests for each CLI.
macro_rules! suites {
    ($($module:ident: $cli:ident [$($extra:ident),*];)*) => {$(
        mod $module {
            suites!(@tests $cli: builds_the_example, recovers_from_hangs_by_nudges, ends_at_once_on_a_bad_key,
                waits_out_a_rate_limit, stops_at_a_token_limit, dies_with_aidd $(, $extra)*);
        }
    )*};
    (@tests $cli:ident: $($case:ident),*) => {$(
        #[test]
        #[ignore = "needs the agent CLIs in $AIDD_TEST_CLIS (see .ci/install-clis), unshare and ip"]
        fn $case() {
            let name = concat!(module_path!(), "::", stringify!($case));
            super::stage::isolated(name, || super::cases::$case(aidd::backend::Cli::$cli));
        }
    )*};
}

suites! {
    claude_code: ClaudeCode [keeps_the_users_deny_rules, builds_the_example_on_four_jobs];
    codex: Codex [builds_the_example_on_four_jobs, takes_a_key_from_the_environment_unless_logged_in];
    gemini: Gemini [];
    kilocode: Kilocode [keeps_the_users_deny_rules, answers_a_subagent];
    opencode: Opencode [keeps_the_users_deny_rules, answers_a_subagent];
}
