fn main() -> std::process::ExitCode {
    aidd::cli::main()
}
