fn main() -> std::process::ExitCode {
    mcpvisor_sql::main(std::env::args_os().skip(1).collect())
}
