fn main() -> std::process::ExitCode {
    ipkeeperd::main()
}
