fn main() -> std::process::ExitCode {
    ipkeeperctl::main()
}
