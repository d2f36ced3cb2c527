//! The controller's gRPC services: `Control` for workers, and `Api` for clients.

use std::time::Instant;

use async_trait::async_trait;
use tailrace_model::time;
use tailrace_proto::api_client::ApiClient;
use tailrace_proto::api_server::Api;
use tailrace_proto::control_server::Control;
use tailrace_proto::link::{self, Role};
use tailrace_proto::*;
use tonic::{Request, Response, Status};

use crate::record::{self, TargetState};
use crate::{Controller, Error, offsets};

#[async_trait]
impl Control for Controller {
    async fn heartbeat(
        &self,
        request: Request<HeartbeatRequest>,
    ) -> Result<Response<HeartbeatResponse>, Status> {
        link::require(&request, Role::Worker)?;
        let session = self.session().ok_or_else(|| self.not_leading())?;
        self.answer(&session, session.exchange(request.into_inner())).await
    }

    async fn attend(
        &self,
        request: Request<AttendRequest>,
    ) -> Result<Response<AttendResponse>, Status> {
        link::require(&request, Role::Worker)?;
        let session = self.session().ok_or_else(|| self.not_leading())?;
        self.answer(&session, session.attend(request.into_inner())).await
    }
}

/// Each call checks its role, and is then answered by the leader, wherever that is.
macro_rules! api {
    ($($role:ident fn $call:ident($session:ident, $message:tt: $Request:ty) -> $Response:ty $body:block)*) => {
        #[async_trait]
        impl Api for Controller {$(
            async fn $call(&self, request: Request<$Request>) -> Result<Response<$Response>, Status> {
                link::require(&request, Role::$role)?;
                if self.read_only && matches!(Role::$role, Role::Admin) {
                    return Err(Status::failed_precondition(
                        "`tailrace run` answers only calls that read; its spec is its own file",
                    ));
                }
                let Some($session) = self.session() else {
                    let call = |channel, request| async move {
                        let client = ApiClient::new(channel);
                        client.max_decoding_message_size(link::MAX_MESSAGE_BYTES).$call(request).await
                    };
                    return self.forward(request, call).await;
                };
                let $message = request.into_inner();
                self.answer::<_, Error>(&$session, async { $body }).await
            }
        )*}
    };
}

api! {
    Read fn get_status(session, request: GetStatusRequest) -> PipelineStatus {
        session.leader().status(&request.name)
    }

    Read fn list_pipelines(session, request: ListPipelinesRequest) -> ListPipelinesResponse {
        Ok(ListPipelinesResponse { pipelines: session.leader().list(request.trash) })
    }

    Read fn get_spec(session, request: GetSpecRequest) -> GetSpecResponse {
        let stored = session.leader().find(&request.name)?.1.record.clone();
        let yaml = record::document(&request.name, record::accepted(&stored))?.to_file();
        Ok(GetSpecResponse { yaml, version: stored.version })
    }

    Read fn list_workers(session, _: ListWorkersRequest) -> ListWorkersResponse {
        Ok(ListWorkersResponse { workers: session.leader().workers() })
    }

    Read fn tail(session, request: TailRequest) -> TailResponse {
        session.tail(request).await
    }

    Read fn get_state(session, request: GetStateRequest) -> GetStateResponse {
        session.state(request).await
    }

    Read fn get_offsets(session, request: GetOffsetsRequest) -> Offsets {
        session.offsets(&request.name).await
    }

    Read fn get_config(session, _: GetConfigRequest) -> Config {
        Ok(session.leader().config())
    }

    Read fn get_balance(session, _: GetBalanceRequest) -> Balance {
        Ok(session.leader().balance())
    }

    Read fn get_history(session, request: GetHistoryRequest) -> History {
        if !request.name.is_empty() {
            session.leader().find(&request.name)?;
        }
        Ok(session.history().answer(&request))
    }

    Admin fn shadow(session, request: ShadowRequest) -> ShadowResponse {
        session.shadow(request).await
    }

    Admin fn promote(session, request: PromoteRequest) -> ShadowResponse {
        session.steer(|leader| leader.promote(&request, Instant::now()))
    }

    Admin fn remove_shadow(session, request: RemoveShadowRequest) -> PipelineStatus {
        if let Some(key) = session.steer(|leader| leader.remove_shadow(&request.name))? {
            session.stored(&key).await?;
        }
        session.leader().status(&request.name)
    }

    Admin fn apply(session, request: ApplyRequest) -> ApplyResponse {
        session.apply(request).await
    }

    Admin fn start(session, request: StartRequest) -> PipelineStatus {
        let StartRequest { name, request_id } = request;
        session.command(|leader| leader.aim(&name, request_id, TargetState::Working)).await
    }

    Admin fn stop(session, request: StopRequest) -> PipelineStatus {
        let StopRequest { name, request_id } = request;
        session.command(|leader| leader.aim(&name, request_id, TargetState::Stopped)).await
    }

    Admin fn pause(session, request: PauseRequest) -> PipelineStatus {
        let PauseRequest { name, request_id } = request;
        session.command(|leader| leader.aim(&name, request_id, TargetState::Paused)).await
    }

    Admin fn delete(session, request: DeleteRequest) -> PipelineStatus {
        let DeleteRequest { name, request_id } = request;
        session.command(|leader| leader.delete(&name, request_id, time::now())).await
    }

    Admin fn restore(session, request: RestoreRequest) -> PipelineStatus {
        session.command(|leader| leader.restore(&request)).await
    }

    Admin fn set_offsets(session, request: SetOffsetsRequest) -> Offsets {
        let SetOffsetsRequest { name, request_id, .. } = &request;
        let key = session.steer(|leader| {
            leader.change(name, *request_id, |record, plan| offsets::set(record, plan, &request))
        })?;
        session.stored(&key).await?;
        session.offsets(name).await
    }

    Admin fn export(session, request: ExportRequest) -> ExportResponse {
        session.export(request).await
    }

    Admin fn import(session, request: ImportRequest) -> ImportResponse {
        session.import(request).await
    }

    Admin fn set_config(session, request: SetConfigRequest) -> Config {
        let key = session.steer(|leader| leader.configure(&request.key, &request.value))?;
        session.stored(&key).await?;
        Ok(session.leader().config())
    }
}
