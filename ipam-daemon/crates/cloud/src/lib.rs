//! Cloud providers: Tencent Cloud and OpenStack.
