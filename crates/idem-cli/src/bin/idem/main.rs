//! The operator's tool: finds and settles unknown outcomes.

mod args;
mod list;
mod purge;
mod record;
mod resolve;
mod result;
mod show;
mod stop;
mod store;
mod text;
mod value;

use std::process::ExitCode;

use self::{
    args::{Args, Command},
    stop::Stop,
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(stop) => stop.report(),
    }
}

async fn run() -> Result<(), Stop> {
    let Args { store, command } = Args::read();
    match command {
        Command::List(list) => list.run(&store.open().await?).await,
        Command::Show(show) => show.run(&store).await,
        Command::Resolve(resolve) => resolve.run(&store).await,
        Command::Purge => purge::run(&store.open().await?).await,
        Command::Schema(schema) => schema.run(&store),
    }
}
