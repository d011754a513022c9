mod ctl;
